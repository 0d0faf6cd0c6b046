#pragma once
// What training learnt of its table, which a model keeps among its metadata.

#include <switchyard/model.hpp>

#include "core/dims.hpp"

namespace switchyard::detail {

using Names = std::vector<std::string>;

class TableSchema {
 public:
  explicit TableSchema(const Metadata& metadata);
  void store_in(Metadata& metadata) const;

  // Empty if it is not known.
  const Names& operator[](std::string_view key) const;
  std::string word(std::string_view key) const;
  bool has(std::string_view key) const { return !(*this)[key].empty(); }
  void set(const std::string& key, Names texts);

 private:
  Metadata entries_;  // Without the prefix of their keys.
};

// These are in saved files, so they are for good.
namespace schema_key {

// The columns of the training file, whether a header named them, and which were the targets.
inline constexpr const char* layout = "table columns";
inline constexpr const char* header = "table header";
inline constexpr const char* targets = "table targets";
// The options that it was read with. The decimal mark stands before the file's delimiter.
inline constexpr const char* one_hot = "table one_hot";
inline constexpr const char* missing = "table missing";
inline constexpr const char* window = "table window";
inline constexpr const char* decimal = "table decimal";

// The columns of `layout` that fed an input, and what fills a gap in each.
inline std::string sources(const std::string& input) { return "sources " + input; }
inline std::string means(const std::string& input) { return "means " + input; }
// What the last header called them, for an input that is not named after its column.
inline std::string names(const std::string& input) { return "columns " + input; }
inline std::string input_labels(const std::string& input, std::size_t position) {
  return "labels input " + input + ' ' + std::to_string(position);
}
inline std::string output_labels(std::size_t output) {
  return "labels output " + std::to_string(output);
}

}  // namespace schema_key

}  // namespace switchyard::detail
