#pragma once
// One function lists an object's settings, and serves both to write and to read them:
//
//   void fields(Fields& f) override {
//     f.required("units", units_);
//     f("use_bias", options_.use_bias);
//     f.fixed("data_format", "channels_last");
//   }

#include <array>
#include <functional>
#include <optional>
#include <set>
#include <switchyard/activation_function.hpp>
#include <switchyard/layer.hpp>
#include <utility>

#include "config/config.hpp"
#include "core/elements.hpp"

namespace switchyard::detail {

// How a type is written as a Config and read back.
template <class T>
struct Codec {
  static Config write(const T& value) { return value; }
  static T read(const Config& config) {
    if constexpr (std::same_as<T, bool>) {
      return config.flag();
    } else if constexpr (std::integral<T>) {
      require(std::in_range<T>(config.integer()), "{} is out of range", config.integer());
      return static_cast<T>(config.integer());
    } else if constexpr (std::floating_point<T>) {
      return config.real();
    } else if constexpr (std::same_as<T, std::string>) {
      return config.text();
    } else {
      return config;
    }
  }
};

template <class T>
struct Codec<std::optional<T>> {
  static Config write(const std::optional<T>& value) {
    return value ? Codec<T>::write(*value) : Config();
  }
  static std::optional<T> read(const Config& config) {
    return config.is_null() ? std::optional<T>() : Codec<T>::read(config);
  }
};

// A single value is read as a list of one, and null as an empty list.
template <class T>
struct Codec<std::vector<T>> {
  static Config write(const std::vector<T>& values) {
    Config::List list;
    for (const T& value : values) list.push_back(Codec<T>::write(value));
    return list;
  }
  static std::vector<T> read(const Config& config) {
    std::vector<T> values;
    if (config.is_list()) {
      for (const Config& entry : config.list()) values.push_back(Codec<T>::read(entry));
    } else if (!config.is_null()) {
      values.push_back(Codec<T>::read(config));
    }
    return values;
  }
};

#define SWITCHYARD_DECLARE_CODEC(Type)      \
  template <>                               \
  struct Codec<Type> {                      \
    static Config write(const Type& value); \
    static Type read(const Config& config); \
  }

SWITCHYARD_DECLARE_CODEC(Shape);
SWITCHYARD_DECLARE_CODEC(ActivationFunction);
SWITCHYARD_DECLARE_CODEC(Initializer);
SWITCHYARD_DECLARE_CODEC(Regularizer);
SWITCHYARD_DECLARE_CODEC(Constraint);

// For the layers that others hold in their settings, as TimeDistributed does.
using WriteLayer = std::function<Config(const Layer&)>;
using ReadLayer = std::function<Layer(const Config&)>;

class Fields {
 public:
  // Writes; `finish` gives the result.
  Fields() = default;
  explicit Fields(WriteLayer write_layer) : write_layer_(std::move(write_layer)) {}
  // Reads `source`, a dict or null. A missing key leaves its value as it is.
  explicit Fields(const Config& source, ReadLayer read_layer = {})
      : source_(&source), read_layer_(std::move(read_layer)) {}

  bool is_reading() const { return source_ != nullptr; }

  template <class T>
  void operator()(const std::string& key, T& value) {
    if (!is_reading()) {
      written_[key] = Codec<T>::write(value);
    } else if (const Config* entry = take(key)) {
      in_context(key, [&] { value = Codec<T>::read(*entry); });
    }
  }
  void operator()(const std::string& key, Layer& layer);
  void operator()(const std::string& key, std::vector<Layer>& layers);
  template <class T>
  void required(const std::string& key, T& value) {
    if (is_reading()) (void)source_->at(key);
    (*this)(key, value);
  }
  // As operator(), but not written at its default, so that older versions of Keras open the file.
  template <class T>
  void unless_default(const std::string& key, T& value, const T& default_value = T()) {
    if (is_reading() || !(Codec<T>::write(value) == Codec<T>::write(default_value)))
      (*this)(key, value);
  }
  // An option of Keras's that we have only at this value, or null. Any other is refused. Not
  // written.
  void fixed(const std::string& key, const Config& value);
  // A key that does not affect results.
  void ignored(const std::string& key) { take(key); }
  // All the keys that nothing has asked for so far, kept as they are.
  void rest(Config::Dict& others);

  // When reading, throws on a key that nothing asked for.
  Config finish();

 private:
  const Config* take(const std::string& key);

  const Config* source_ = nullptr;
  WriteLayer write_layer_;
  ReadLayer read_layer_;
  Config written_ = Config::Dict();
  std::set<std::string, std::less<>> taken_;
};

// An aggregate of options, through its `describe(Fields&, Options&)`.
template <class Options, class Describe>
Config write_fields(Options options, const Describe& describe) {
  Fields fields;
  describe(fields, options);
  return fields.finish();
}
template <class Options, class Describe>
Options read_fields(const Config& config, const Describe& describe, Options options = {}) {
  Fields fields(config);
  describe(fields, options);
  fields.finish();
  return options;
}

}  // namespace switchyard::detail
