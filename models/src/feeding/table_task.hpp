#pragma once
// One reading of a table for a model: the file, and the options that were given or kept.

#include <switchyard/table_feed.hpp>

#include "data/table_data.hpp"
#include "feeding/table_schema.hpp"

namespace switchyard::detail {

struct TableTask {
  enum class Use : std::uint8_t { training, testing, predicting };

  TableTask(const TableModel& for_model, const std::filesystem::path& path,
            const TableOptions& given, Use wanted);

  bool has_header() const;
  // Writes the warnings and the notes, once nothing more can fail.
  void report() const;

  const TableModel& model;
  const TableOptions& options;
  Use use;
  TableSchema schema;  // It gains what this file teaches.
  TableData table;
  Missing missing;
  Index window;  // Or 0.
  bool one_hot;
  Names notes, warnings;
};

// The first few, for a message.
std::string listing(std::span<const std::string> names, std::string_view separator = ", ");

}  // namespace switchyard::detail
