#include "tables/schema.hpp"

namespace switchyard::detail {
namespace {

constexpr std::string_view key_prefix = "switchyard.";

}  // namespace

TableSchema::TableSchema(const Metadata& metadata) {
  for (const auto& [key, texts] : metadata) {
    if (key.starts_with(key_prefix)) set(key.substr(key_prefix.size()), texts);
  }
}

void TableSchema::store_in(Metadata& metadata) const {
  std::erase_if(metadata, [](const auto& entry) { return entry.first.starts_with(key_prefix); });
  for (const auto& [key, texts] : entries_) metadata[std::string(key_prefix) + key] = texts;
}

const Names& TableSchema::operator[](std::string_view key) const {
  static const Names unknown;
  const auto found = entries_.find(key);
  return found != entries_.end() ? found->second : unknown;
}

std::string TableSchema::word(std::string_view key) const {
  return has(key) ? (*this)[key][0] : "";
}

void TableSchema::set(const std::string& key, Names texts) {
  if (texts.empty()) {
    entries_.erase(key);
  } else {
    entries_[key] = std::move(texts);
  }
}

}  // namespace switchyard::detail
