#include "config/config.hpp"

#include <cmath>
#include <cstring>
#include <utility>

#include "core/elements.hpp"

namespace switchyard::detail {
namespace {

template <class T>
const T& checked(const Config& config, const char* kind) {
  const T* value = std::get_if<T>(&config.value());
  require(value != nullptr, "expected {}, got {}", kind, config);
  return *value;
}

bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
char lowered(char c) { return is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c; }

Config nest(const Array& array, int axis, Index& position) {
  if (axis == array.shape().rank()) {
    return visit_dtype(array.dtype(),
                       [&]<class T>(T) { return Config(array.values<T>()[position++]); });
  }
  Config::List list;
  for (Index i = 0; i < array.shape()[axis]; ++i) list.push_back(nest(array, axis + 1, position));
  return list;
}

}  // namespace

Config::Config() = default;
Config::Config(bool value) : value_(value) {}
Config::Config(double value) : value_(value) {}
Config::Config(const char* text) : value_(std::string(text)) {}
Config::Config(std::string text) : value_(std::move(text)) {}
Config::Config(List list) : value_(std::move(list)) {}
Config::Config(Dict dict) : value_(std::move(dict)) {}
Config::Config(Packed array) : value_(std::move(array)) {}
Config::Config(const Config& other) = default;
Config::Config(Config&& other) noexcept = default;
Config::~Config() = default;

// Both go through a temporary, since `other` may be a part of this tree.
Config& Config::operator=(const Config& other) { return *this = Config(other); }

Config& Config::operator=(Config&& other) noexcept {
  Value moved = std::move(other.value_);
  value_ = std::move(moved);
  return *this;
}

void Config::set_integer(Index value) { value_ = value; }

bool Config::flag() const { return checked<bool>(*this, "true or false"); }

Index Config::integer() const {
  const auto* real = std::get_if<double>(&value_);
  if (real != nullptr && *real == std::trunc(*real) && std::abs(*real) < 0x1p53)
    return static_cast<Index>(*real);
  return checked<Index>(*this, "an integer");
}

double Config::real() const {
  const auto* integer = std::get_if<Index>(&value_);
  return integer != nullptr ? static_cast<double>(*integer) : checked<double>(*this, "a number");
}

const std::string& Config::text() const { return checked<std::string>(*this, "a string"); }
const Config::List& Config::list() const { return checked<List>(*this, "a list"); }
Config::List& Config::list() { return const_cast<List&>(std::as_const(*this).list()); }
const Config::Dict& Config::dict() const { return checked<Dict>(*this, "an object"); }
Config::Dict& Config::dict() { return const_cast<Dict&>(std::as_const(*this).dict()); }
const Array& Config::packed() const { return *checked<Packed>(*this, "an array"); }

const Config& Config::at(std::string_view key) const {
  const auto found = dict().find(key);
  require(found != dict().end(), "\"{}\" is missing", key);
  return found->second;
}

const Config& Config::at(std::size_t position) const {
  require(position < list().size(), "expected at least {} entries, got {}", position + 1, *this);
  return list()[position];
}

const Config& Config::get(std::string_view key) const {
  static const Config& null = *new Config();  // Outlives the host's static objects.
  if (!is_dict()) return null;
  const auto found = dict().find(key);
  return found != dict().end() ? found->second : null;
}

Config& Config::operator[](const std::string& key) {
  if (is_null()) value_ = Dict();
  return dict()[key];
}

bool Config::operator==(const Config& other) const {
  if (is_packed() && other.is_packed()) return have_equal_bytes(packed(), other.packed());
  const bool has_real =
      std::holds_alternative<double>(value_) || std::holds_alternative<double>(other.value_);
  if (!has_real || !is_number() || !other.is_number()) return value_ == other.value_;
  return real() == other.real() || (std::isnan(real()) && std::isnan(other.real()));
}

Config nested_values(const Array& array) {
  constexpr Index most_unpacked = 64;
  if (array.size() > most_unpacked) return Config(std::make_shared<const Array>(array));
  Index position = 0;
  return nest(array, 0, position);
}

bool have_equal_bytes(const Array& a, const Array& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         (a.size() == 0 || a.data() == b.data() ||
          std::memcmp(a.data(), b.data(), a.size() * bytes_of(a.dtype())) == 0);
}

std::string to_string(const Config& config) {
  constexpr std::size_t most_shown = 8;
  if (config.is_null()) return "null";
  if (config.is_number()) return fmt::format("{}", config.real());
  if (config.is_text()) return fmt::format("\"{:.100}\"", config.text());
  if (config.is_dict())
    return config.get("class_name").is_text() ? to_string(config.at("class_name")) : "an object";
  if (config.is_packed()) return "a long list";
  if (!config.is_list()) return config.flag() ? "true" : "false";
  if (config.list().size() > most_shown) return "a long list";
  std::vector<std::string> entries;
  for (const Config& entry : config.list())
    entries.push_back(entry.is_list() ? "[...]" : to_string(entry));
  return fmt::format("[{}]", join(entries));
}

Config keras_object(const std::string& module, const std::string& class_name, Config config) {
  Config object;
  object["module"] = module;
  object["class_name"] = class_name;
  object["config"] = config.is_null() ? Config::Dict() : std::move(config);
  object["registered_name"] = {};
  return object;
}

bool is_keras_object(const Config& object) {
  if (!object.is_dict() || !object.dict().contains("module")) return true;
  const Config& module = object.at("module");
  return module.is_text() && (module.text() == "keras" || module.text().starts_with("keras."));
}

const std::string& keras_class_name(const Config& object) {
  const std::string& name = object.at("class_name").text();
  require(is_keras_object(object), "\"{}\" is a custom Python class", name);
  return name;
}

std::string snake_case(std::string_view name) {
  std::string result;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const bool starts_word =
        i > 0 && is_upper(name[i]) &&
        (is_lower(name[i - 1]) || (i + 1 < name.size() && is_lower(name[i + 1])));
    if (starts_word) result += '_';
    result += lowered(name[i]);
  }
  return result;
}

std::string folded_name(std::string_view name) {
  std::string result;
  for (const char c : name) {
    if (c != '_') result += lowered(c);
  }
  return result;
}

}  // namespace switchyard::detail
