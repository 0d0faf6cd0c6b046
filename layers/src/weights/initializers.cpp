#include <cmath>
#include <switchyard/initializers.hpp>

#include "config/fields.hpp"
#include "core/elements.hpp"
#include "core/random.hpp"
#include "core/weight_memory.hpp"
#include "kernels/product.hpp"
#include "weights/fans.hpp"

namespace switchyard {
namespace detail {
namespace {

// Every option that an initializer may have. Each class lists those that it does.
struct Settings {
  double value = 0, gain = 1, mean = 0, stddev = 0.05, minval = -0.05, maxval = 0.05, scale = 1;
  std::string mode = "fan_in";
  std::string distribution = "truncated_normal";
  std::optional<Index> seed{};
};

struct Draw {
  const Settings& settings;
  Dims shape;
  Array& values;  // Real, and zero to begin with.
  std::uint64_t key;

  // Asks for the values in order.
  template <class ValueAt>
  void fill(const ValueAt& value_at) const {
    visit_real(values.dtype(), [&]<class T>(T) {
      Index position = 0;
      for (T& value : values.mutable_values<T>()) value = static_cast<T>(value_at(position++));
    });
  }
  void constant(double value) const {
    fill([&](Index) { return value; });
  }
  void uniform(double low, double high) const {
    fill([&](Index i) { return low + (high - low) * uniform_at(key, i); });
  }
  void normal(double mean, double stddev, bool truncated) const {
    std::uint64_t position = 0;
    fill([&](Index) {
      double value = normal_at(key, position++);
      while (truncated && std::abs(value) > 2) value = normal_at(key, position++);
      return mean + stddev * value;
    });
  }
  void scaled(double scale, std::string_view mode, std::string_view distribution) const {
    const int rank = shape.rank();
    const auto fan_in = static_cast<double>(shape.product(0, rank == 1 ? 1 : rank - 1));
    const auto fan_out =
        static_cast<double>(rank == 0 ? 1 : shape.product(0, rank - 2) * shape.back());
    const double fan = mode == "fan_in"    ? fan_in
                       : mode == "fan_out" ? fan_out
                                           : (fan_in + fan_out) / 2;
    const double stddev = std::sqrt(scale / std::max(1.0, fan));
    if (distribution == "uniform") return uniform(-std::sqrt(3) * stddev, std::sqrt(3) * stddev);
    constexpr double truncated_stddev = 0.8796256610342398;
    const bool truncated = distribution != "untruncated_normal";
    normal(0, truncated ? stddev / truncated_stddev : stddev, truncated);
  }
};

void draw_orthogonal(const Draw& d) {
  require(d.shape.rank() >= 2, "an orthogonal weight needs at least 2 axes, got shape {}", d.shape);
  const Index rows = d.shape.product(0, d.shape.rank() - 1);
  const Index columns = d.shape.back();
  std::vector<double> q(rows * columns);
  for (std::size_t i = 0; i < q.size(); ++i) q[i] = normal_at(d.key, i);
  orthonormalize(q.data(), std::max(rows, columns), std::min(rows, columns));
  d.fill([&](Index i) {
    return d.settings.gain * q[rows >= columns ? i : i % columns * rows + i / columns];
  });
}

void draw_identity(const Draw& d) {
  require(d.shape.rank() == 2, "an identity weight needs 2 axes, got shape {}", d.shape);
  d.fill([&](Index i) { return i / d.shape[1] == i % d.shape[1] ? d.settings.gain : 0; });
}

void no_fields(Fields& /*f*/, Settings& /*s*/) {}

void fan_fields(Fields& f, Settings& s) {
  f("seed", s.seed);
  f.fixed("input_axes", {});
  f.fixed("output_axes", {});
}

void normal_fields(Fields& f, Settings& s) {
  f("mean", s.mean);
  f("stddev", s.stddev);
  f("seed", s.seed);
}

void uniform_fields(Fields& f, Settings& s) {
  f("minval", s.minval);
  f("maxval", s.maxval);
  f("seed", s.seed);
}

void orthogonal_fields(Fields& f, Settings& s) {
  f("gain", s.gain);
  f("seed", s.seed);
}

void scaling_fields(Fields& f, Settings& s) {
  f("scale", s.scale);
  f("mode", s.mode);
  f("distribution", s.distribution);
  fan_fields(f, s);
  require(s.scale > 0, "scale must be positive, got {}", s.scale);
  position_among("mode", s.mode, {"fan_in", "fan_out", "fan_avg"});
  position_among("distribution", s.distribution,
                 {"truncated_normal", "untruncated_normal", "normal", "uniform"});
}

struct Kind {
  const char* name;
  void (*fields)(Fields&, Settings&);
  void (*draw)(const Draw&);
};

using D = const Draw&;
constexpr std::array kinds{
    Kind{"Zeros", no_fields, [](D) {}},
    Kind{"Ones", no_fields, [](D d) { d.constant(1); }},
    Kind{"Constant", [](Fields& f, Settings& s) { f("value", s.value); },
         [](D d) { d.constant(d.settings.value); }},
    Kind{"Identity", [](Fields& f, Settings& s) { f("gain", s.gain); }, draw_identity},
    Kind{"RandomNormal", normal_fields,
         [](D d) { d.normal(d.settings.mean, d.settings.stddev, false); }},
    Kind{"TruncatedNormal", normal_fields,
         [](D d) { d.normal(d.settings.mean, d.settings.stddev, true); }},
    Kind{"RandomUniform", uniform_fields,
         [](D d) { d.uniform(d.settings.minval, d.settings.maxval); }},
    Kind{"VarianceScaling", scaling_fields,
         [](D d) { d.scaled(d.settings.scale, d.settings.mode, d.settings.distribution); }},
    Kind{"GlorotNormal", fan_fields, [](D d) { d.scaled(1, "fan_avg", "normal"); }},
    Kind{"GlorotUniform", fan_fields, [](D d) { d.scaled(1, "fan_avg", "uniform"); }},
    Kind{"HeNormal", fan_fields, [](D d) { d.scaled(2, "fan_in", "normal"); }},
    Kind{"HeUniform", fan_fields, [](D d) { d.scaled(2, "fan_in", "uniform"); }},
    Kind{"LecunNormal", fan_fields, [](D d) { d.scaled(1, "fan_in", "normal"); }},
    Kind{"LecunUniform", fan_fields, [](D d) { d.scaled(1, "fan_in", "uniform"); }},
    Kind{"Orthogonal", orthogonal_fields, draw_orthogonal},
};

const Kind& kind_named(std::string_view name) {
  if (name.ends_with("Initializer")) name.remove_suffix(std::string_view("Initializer").size());
  return find_by_name(kinds, "initializer",
                      name == "uniform"  ? "RandomUniform"
                      : name == "normal" ? "RandomNormal"
                                         : name);
}

Config config_of(const Kind& kind, const Settings& settings) {
  return keras_object("keras.initializers", kind.name, write_fields(settings, kind.fields));
}

// Every weight keeps its initializer, and nearly all have one of these.
std::shared_ptr<const Config> default_config(const Kind& kind) {
  static const auto& configs = *[] {
    auto* all =
        new std::vector<std::shared_ptr<const Config>>();  // Outlives the host's static objects.
    for (const Kind& each : kinds) all->push_back(std::make_shared<Config>(config_of(each, {})));
    return all;
  }();
  return configs[&kind - kinds.data()];
}

Initializer make(const char* name, const Settings& settings) {
  return Codec<Initializer>::read(config_of(kind_named(name), settings));
}

}  // namespace

Array draw_with_fans(const Initializer& initializer, const Shape& shape, const Shape& inputs_first,
                     int input_axes) {
  const Kind& kind = kind_named(keras_class_name(Codec<Initializer>::write(initializer)));
  if (kind.fields != fan_fields && kind.fields != scaling_fields) return initializer(shape);
  const Dims sizes(inputs_first);
  const Shape matrix{sizes.product(0, input_axes), sizes.product(input_axes, sizes.rank())};
  return initializer(matrix).reshape(shape);
}

Config Codec<Initializer>::write(const Initializer& value) { return *value.config_; }

Initializer Codec<Initializer>::read(const Config& config) {
  if (config.is_text()) return config.text();
  Initializer result(keras_class_name(config));
  const Kind& kind = kind_named(keras_class_name(config));
  const auto settings = read_fields<Settings>(config.get("config"), [&](Fields& f, Settings& s) {
    kind.fields(f, s);
    f.ignored("dtype");
  });
  result.config_ = std::make_shared<Config>(config_of(kind, settings));
  return result;
}

}  // namespace detail

using namespace detail;

Initializer::Initializer(const std::string& name) : config_(default_config(kind_named(name))) {}

Array Initializer::operator()(const Shape& shape, DType dtype) const {
  const Kind& kind = kind_named(config_->at("class_name").text());
  const auto settings = read_fields<Settings>(config_->at("config"), kind.fields);
  Array values = weight_zeros(shape, is_real(dtype) ? dtype : float64);
  kind.draw({settings, Dims(shape), values, settings.seed ? mix(*settings.seed, 0) : next_seed()});
  return is_real(dtype) ? values : values.astype(dtype);
}

namespace initializers {

Initializer Zeros() { return "zeros"; }
Initializer Ones() { return "ones"; }
Initializer Constant(double value) { return make("Constant", {.value = value}); }
Initializer Identity(double gain) { return make("Identity", {.gain = gain}); }
Initializer RandomNormal(const RandomNormalOptions& options) {
  return make("RandomNormal",
              {.mean = options.mean, .stddev = options.stddev, .seed = options.seed});
}
Initializer TruncatedNormal(const RandomNormalOptions& options) {
  return make("TruncatedNormal",
              {.mean = options.mean, .stddev = options.stddev, .seed = options.seed});
}
Initializer RandomUniform(const RandomUniformOptions& options) {
  return make("RandomUniform",
              {.minval = options.minval, .maxval = options.maxval, .seed = options.seed});
}
Initializer VarianceScaling(const VarianceScalingOptions& options) {
  return make("VarianceScaling", {.scale = options.scale,
                                  .mode = options.mode,
                                  .distribution = options.distribution,
                                  .seed = options.seed});
}
Initializer GlorotNormal(const SeedOptions& options) {
  return make("GlorotNormal", {.seed = options.seed});
}
Initializer GlorotUniform(const SeedOptions& options) {
  return make("GlorotUniform", {.seed = options.seed});
}
Initializer HeNormal(const SeedOptions& options) {
  return make("HeNormal", {.seed = options.seed});
}
Initializer HeUniform(const SeedOptions& options) {
  return make("HeUniform", {.seed = options.seed});
}
Initializer LecunNormal(const SeedOptions& options) {
  return make("LecunNormal", {.seed = options.seed});
}
Initializer LecunUniform(const SeedOptions& options) {
  return make("LecunUniform", {.seed = options.seed});
}
Initializer Orthogonal(const OrthogonalOptions& options) {
  return make("Orthogonal", {.gain = options.gain, .seed = options.seed});
}

}  // namespace initializers
}  // namespace switchyard
