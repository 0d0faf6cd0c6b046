#pragma once
// A tree of settings, as in Keras's JSON, with checked access. It keeps the JSON library out of
// every file but the one that reads and writes the text.

#include <concepts>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <switchyard/array.hpp>
#include <variant>
#include <vector>

#include "core/dims.hpp"

namespace switchyard::detail {

class Config {
 public:
  using List = std::vector<Config>;
  using Dict = std::map<std::string, Config, std::less<>>;
  // Stands for nested lists of numbers, which would take many times the memory.
  using Packed = std::shared_ptr<const Array>;
  using Value = std::variant<std::monostate, bool, Index, double, std::string, List, Dict, Packed>;

  // Null. The members are defined out of line, since they are slow to compile in every file.
  Config();
  Config(bool value);
  template <std::integral T>
  Config(T value) : Config() {
    set_integer(static_cast<Index>(value));
  }
  Config(double value);
  Config(const char* text);
  Config(std::string text);
  Config(List list);
  Config(Dict dict);
  explicit Config(Packed array);
  Config(const Config& other);
  Config(Config&& other) noexcept;
  Config& operator=(const Config& other);
  Config& operator=(Config&& other) noexcept;
  ~Config();

  const Value& value() const { return value_; }
  bool is_null() const { return value_.index() == 0; }
  bool is_number() const {
    return std::holds_alternative<Index>(value_) || std::holds_alternative<double>(value_);
  }
  bool is_text() const { return std::holds_alternative<std::string>(value_); }
  bool is_list() const { return std::holds_alternative<List>(value_); }
  bool is_dict() const { return std::holds_alternative<Dict>(value_); }
  bool is_packed() const { return std::holds_alternative<Packed>(value_); }

  // These throw on another kind. A whole real number counts as an integer.
  bool flag() const;
  Index integer() const;
  double real() const;
  const std::string& text() const;
  const List& list() const;
  List& list();
  const Dict& dict() const;
  Dict& dict();
  const Array& packed() const;

  // Throws if the entry is missing.
  const Config& at(std::string_view key) const;
  const Config& at(std::size_t position) const;
  // Null if the entry is missing, or if this is no dict.
  const Config& get(std::string_view key) const;
  // Makes the entry, and turns null into a dict.
  Config& operator[](const std::string& key);

  // Numbers compare by value, whatever their kind, and NaN equals itself.
  bool operator==(const Config& other) const;

 private:
  void set_integer(Index value);

  Value value_;
};

// The values of `array`: one number, nested lists, or if there are many, the array itself.
Config nested_values(const Array& array);
bool have_equal_bytes(const Array& a, const Array& b);

// A short description for messages.
std::string to_string(const Config& config);

// Keras's form of an object.
Config keras_object(const std::string& module, const std::string& class_name, Config config);
// Whether `object` is from a Keras module, or from none, as in Keras 2's files.
bool is_keras_object(const Config& object);
// Throws unless it is.
const std::string& keras_class_name(const Config& object);

// Keras's rule: "Conv2DTranspose" gives "conv2d_transpose".
std::string snake_case(std::string_view name);
// Lower case without underscores, so that "GlorotUniform" and "glorot_uniform" match.
std::string folded_name(std::string_view name);

// The entry of `table` whose `name` matches. Throws, naming the choices, if there is none.
template <class Table>
const auto& find_by_name(const Table& table, std::string_view kind, std::string_view name) {
  // Names are mostly given as the table has them, and folding all of it is slow.
  for (const auto& entry : table) {
    if (entry.name == name) return entry;
  }
  const std::string wanted = folded_name(name);
  for (const auto& entry : table) {
    if (folded_name(entry.name) == wanted) return entry;
  }
  std::vector<std::string> names;
  for (const auto& entry : table) names.push_back(snake_case(entry.name));
  fail_unknown(kind, name, names);
}

}  // namespace switchyard::detail

template <>
struct fmt::formatter<switchyard::detail::Config>
    : switchyard::detail::ToStringFormatter<switchyard::detail::Config> {};
