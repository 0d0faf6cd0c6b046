#include "files/json.hpp"

#include <clocale>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

namespace switchyard::detail {
namespace {

using Json = nlohmann::json;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr std::array<std::pair<std::string_view, double>, 3> special_numbers{
    {{"-Infinity", -infinity},
     {"Infinity", infinity},
     {"NaN", std::numeric_limits<double>::quiet_NaN()}}};

// The parser rejects the special numbers, so they reach it as strings that start with a null.
std::string with_special_numbers_quoted(std::string_view text) {
  std::string result;
  std::size_t copied = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') in_string = !in_string;
    if (in_string && text[i] == '\\') ++i;
    if (in_string || (text[i] != '-' && text[i] != 'I' && text[i] != 'N')) continue;
    for (const auto& [word, value] : special_numbers) {
      if (!text.substr(i).starts_with(word)) continue;
      result.append(text.substr(copied, i - copied)).append("\"\\u0000").append(word).append("\"");
      copied = i + word.size();
      i = copied - 1;
      break;
    }
  }
  return result.append(text.substr(copied));
}

// Receives the parser's events.
class Builder {
 public:
  explicit Builder(const LoadLimits& limits) : limits_(limits) {}

  Config take() { return std::move(root_); }

  bool null() { return put({}); }
  bool boolean(bool value) { return put(value); }
  bool number_integer(Json::number_integer_t value) { return put(value); }
  bool number_unsigned(Json::number_unsigned_t value) {
    return put(std::in_range<Index>(value) ? Config(value) : Config(static_cast<double>(value)));
  }
  bool number_float(double value, const std::string& /*text*/) { return put(value); }
  bool string(std::string& text) {
    for (const auto& [word, value] : special_numbers) {
      if (text.starts_with('\0') && std::string_view(text).substr(1) == word) return put(value);
    }
    return put(text);
  }
  static bool binary(Json::binary_t& /*bytes*/) { return false; }
  bool key(std::string& text) {
    key_ = text;
    return true;
  }
  bool start_object(std::size_t /*size*/) { return open(Config::Dict()); }
  bool start_array(std::size_t /*size*/) { return open(Config::List()); }
  bool end_object() { return end_array(); }
  bool end_array() {
    open_.pop_back();
    return true;
  }
  static bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                          const Json::exception& error) {
    const std::string_view message = error.what();
    fail("not valid JSON: {}", message.substr(message.find(']') + 2, 200));
  }

 private:
  bool put(Config value) {
    require(++values_ <= limits_.max_config_bytes / 16,
            "holds more values than the limit max_config_bytes = {} allows",
            limits_.max_config_bytes);
    if (open_.empty()) {
      last_ = &(root_ = std::move(value));
    } else if (open_.back()->is_list()) {
      last_ = &open_.back()->list().emplace_back(std::move(value));
    } else {
      last_ = &((*open_.back())[key_] = std::move(value));
    }
    return true;
  }

  bool open(Config container) {
    // A nested layer or branch takes at most 8 levels, and its settings and calls fewer than 32.
    require((std::ssize(open_) - 32) / 8 < limits_.max_nesting,
            "is nested deeper than the limit max_nesting = {}", limits_.max_nesting);
    put(std::move(container));
    open_.push_back(last_);
    return true;
  }

  LoadLimits limits_;
  Config root_;
  Config* last_ = nullptr;
  std::vector<Config*> open_;
  std::string key_;
  Index values_ = 0;
};

// The parser reads numbers with strtod, which follows the thread's locale.
class PlainLocale {
 public:
  PlainLocale() = default;
  ~PlainLocale() { freelocale(uselocale(outer_)); }
  PlainLocale(const PlainLocale&) = delete;
  PlainLocale& operator=(const PlainLocale&) = delete;

 private:
  locale_t outer_ = uselocale(newlocale(LC_ALL_MASK, "C", nullptr));
};

std::string quoted(const std::string& text) {
  return Json(text).dump(-1, ' ', true, Json::error_handler_t::replace);
}

std::string real_text(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  const std::string text = fmt::format("{}", value);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

void append(std::string& out, const Config& config) {
  const char* separator = "";
  if (config.is_dict()) {
    out += '{';
    for (const auto& [key, value] : config.dict()) {
      out.append(std::exchange(separator, ",")).append(quoted(key)).append(":");
      append(out, value);
    }
    out += '}';
  } else if (config.is_list()) {
    out += '[';
    for (const Config& value : config.list()) append(out += std::exchange(separator, ","), value);
    out += ']';
  } else if (config.is_packed()) {
    const Array& array = config.packed();
    const Shape row = Dims(array.shape()).without(0).to_shape();
    out += '[';
    for (Index i = 0; i < array.shape()[0]; ++i)
      append(out += std::exchange(separator, ","),
             nested_values(array.rows(i, i + 1).reshape(row)));
    out += ']';
  } else if (config.is_text()) {
    out += quoted(config.text());
  } else if (std::holds_alternative<double>(config.value())) {
    out += real_text(config.real());
  } else {
    out += config.is_number() ? std::to_string(config.integer()) : to_string(config);
  }
}

}  // namespace

Config parse_json(std::string_view text, const LoadLimits& limits) {
  require(std::ssize(text) <= limits.max_config_bytes,
          "is larger than the limit max_config_bytes = {}", limits.max_config_bytes);
  const PlainLocale locale;
  Builder builder(limits);
  require(Json::sax_parse(with_special_numbers_quoted(text), &builder), "not valid JSON");
  return builder.take();
}

std::string to_json(const Config& config) {
  std::string text;
  append(text, config);
  return text;
}

}  // namespace switchyard::detail
