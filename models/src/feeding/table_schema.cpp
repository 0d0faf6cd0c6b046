#include "feeding/table_schema.hpp"

#include <charconv>
#include <sstream>

#include "core/fail.hpp"

namespace switchyard::detail {
namespace {

constexpr std::string_view key_prefix = "switchyard.";

// Labels may be in any encoding, where a format's metadata may have to be UTF-8.
std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '%' && c != ',';
    encoded += is_plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return encoded;
}

std::string percent_decoded(std::string_view encoded) {
  std::string text;
  for (std::size_t i = 0; i < encoded.size(); ++i) {
    auto code = static_cast<unsigned char>(encoded[i]);
    if (code == '%') {
      const char* digits = encoded.data() + i + 1;
      require(
          i + 2 < encoded.size() && std::from_chars(digits, digits + 2, code, 16).ptr == digits + 2,
          "the model's description of its table is damaged");
      i += 2;
    }
    text += static_cast<char>(code);
  }
  return text;
}

}  // namespace

TableSchema::TableSchema(const Metadata& metadata) {
  for (const auto& [key, texts] : metadata) {
    if (key.starts_with(key_prefix)) set(key.substr(key_prefix.size()), texts);
  }
}

// A line for each entry: its key and its texts, each followed by a comma.
TableSchema TableSchema::from_text(std::string_view text) {
  TableSchema schema{Metadata()};
  std::istringstream lines{std::string(text)};
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    Names texts;
    for (std::string field; std::getline(fields, field, ',');)
      texts.push_back(percent_decoded(field));
    if (!texts.empty()) schema.set(texts[0], {texts.begin() + 1, texts.end()});
  }
  return schema;
}

std::string TableSchema::to_text() const {
  std::string text;
  for (const auto& [key, texts] : entries_) {
    text += percent_encoded(key) + ',';
    for (const std::string& one : texts) text += percent_encoded(one) + ',';
    text += '\n';
  }
  return text;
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
