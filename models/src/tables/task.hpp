#pragma once
// One reading of a table for a model: the file, and the options that were given or kept.

#include <switchyard/table_feed.hpp>

#include "data/table_data.hpp"
#include "tables/schema.hpp"

namespace switchyard::detail {

// An input or an output of the model.
struct TablePort {
  std::string name;
  DType dtype;
  Shape shape;  // With the batch axis, and for texts that of their bytes.
  bool is_text;
};

struct TableTask {
  enum class Use : std::uint8_t { training, testing, predicting };

  TableTask(const Model& model, const std::filesystem::path& path, const TableOptions& given,
            Use wanted);

  bool has_header() const;
  // Writes the warnings and the notes, once nothing more can fail.
  void report() const;

  std::vector<TablePort> inputs, outputs;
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
