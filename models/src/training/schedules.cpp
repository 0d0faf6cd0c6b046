#include <cmath>
#include <numbers>

#include "training/codecs.hpp"

namespace switchyard {
namespace {

using namespace detail;

// Every option that a schedule may have. Each class lists those that it does.
struct Settings {
  double initial = 0;
  Index decay_steps = 0;
  double decay_rate = 0, end = 1e-4, power = 1, alpha = 0, t_mul = 2, m_mul = 1;
  bool staircase = false, cycle = false;
  std::optional<double> warmup_target{};
  Index warmup_steps = 0;
  std::vector<double> boundaries{}, values{};

  double periods(double step) const {
    const double exact = step / static_cast<double>(decay_steps);
    return staircase ? std::floor(exact) : exact;
  }
  double cosine(double fraction, double height = 1) const {
    return (1 - alpha) * height * (1 + std::cos(std::numbers::pi * fraction)) / 2 + alpha;
  }
};

void period_fields(Fields& f, Settings& s, const char* key = "decay_steps") {
  f.required("initial_learning_rate", s.initial);
  f.required(key, s.decay_steps);
  require(s.decay_steps > 0, "{} must be positive, got {}", key, s.decay_steps);
}

void decay_fields(Fields& f, Settings& s) {
  period_fields(f, s);
  f.required("decay_rate", s.decay_rate);
  f("staircase", s.staircase);
}

void polynomial_fields(Fields& f, Settings& s) {
  period_fields(f, s);
  f("end_learning_rate", s.end);
  f("power", s.power);
  f("cycle", s.cycle);
}

double polynomial(const Settings& s, double step) {
  const double periods = s.periods(step);
  const double fraction =
      s.cycle ? periods / std::max(1.0, std::ceil(periods)) : std::min(periods, 1.0);
  return (s.initial - s.end) * std::pow(1 - fraction, s.power) + s.end;
}

void cosine_fields(Fields& f, Settings& s) {
  period_fields(f, s);
  f("alpha", s.alpha);
  f("warmup_target", s.warmup_target);
  f("warmup_steps", s.warmup_steps);
}

double cosine(const Settings& s, double step) {
  const double warmup = s.warmup_target ? static_cast<double>(s.warmup_steps) : 0;
  const double peak = s.warmup_target.value_or(s.initial);
  if (step < warmup) return s.initial + (peak - s.initial) * step / warmup;
  return peak * s.cosine(std::min(s.periods(step - warmup), 1.0));
}

void restart_fields(Fields& f, Settings& s) {
  period_fields(f, s, "first_decay_steps");
  f("t_mul", s.t_mul);
  f("m_mul", s.m_mul);
  f("alpha", s.alpha);
}

double cosine_restarts(const Settings& s, double step) {
  const double periods = s.periods(step);
  const double restarts = std::floor(
      s.t_mul == 1 ? periods : std::log(1 - periods * (1 - s.t_mul)) / std::log(s.t_mul));
  const double length = std::pow(s.t_mul, restarts);
  const double start = s.t_mul == 1 ? restarts : (1 - length) / (1 - s.t_mul);
  return s.initial * s.cosine((periods - start) / length, std::pow(s.m_mul, restarts));
}

void piecewise_fields(Fields& f, Settings& s) {
  f.required("boundaries", s.boundaries);
  f.required("values", s.values);
  require(s.values.size() == s.boundaries.size() + 1 && std::ranges::is_sorted(s.boundaries),
          "needs rising boundaries, and one more value than boundaries");
}

struct Kind {
  const char* name;
  void (*fields)(Fields&, Settings&);
  double (*rate)(const Settings&, double step);
};

using S = const Settings&;
constexpr std::array kinds{
    Kind{"ExponentialDecay", decay_fields,
         [](S s, double step) { return s.initial * std::pow(s.decay_rate, s.periods(step)); }},
    Kind{"InverseTimeDecay", decay_fields,
         [](S s, double step) { return s.initial / (1 + s.decay_rate * s.periods(step)); }},
    Kind{"PolynomialDecay", polynomial_fields, polynomial},
    Kind{"CosineDecay", cosine_fields, cosine},
    Kind{"CosineDecayRestarts", restart_fields, cosine_restarts},
    Kind{"PiecewiseConstantDecay", piecewise_fields,
         [](S s, double step) {
           return s.values[std::ranges::lower_bound(s.boundaries, step) - s.boundaries.begin()];
         }},
};

Config config_of(const Kind& kind, const Settings& settings) {
  return keras_object("keras.optimizers.schedules", kind.name,
                      in_context(kind.name, [&] { return write_fields(settings, kind.fields); }));
}

LearningRate make(const char* name, const Settings& settings) {
  return Codec<LearningRate>::read(config_of(find_by_name(kinds, "schedule", name), settings));
}

Settings settings_of(const schedules::DecayOptions& o) {
  return {.initial = o.initial_learning_rate,
          .decay_steps = o.decay_steps,
          .decay_rate = o.decay_rate,
          .staircase = o.staircase};
}

}  // namespace

struct LearningRate::Schedule {
  std::function<double(double)> rate;
  Config config;
};

double LearningRate::operator()(std::int64_t steps) const {
  return schedule_ ? schedule_->rate(static_cast<double>(steps)) : rate_;
}

Config detail::Codec<LearningRate>::write(const LearningRate& value) {
  return value.schedule_ ? value.schedule_->config : value.rate_;
}

LearningRate detail::Codec<LearningRate>::read(const Config& config) {
  if (config.is_number()) return config.real();
  const Kind& kind = find_by_name(kinds, "schedule", keras_class_name(config));
  const auto settings = read_fields<Settings>(config.at("config"), [&](Fields& f, Settings& s) {
    kind.fields(f, s);
    f.ignored("name");
  });
  LearningRate result(0);
  result.schedule_ = std::make_shared<LearningRate::Schedule>(LearningRate::Schedule{
      [rate = kind.rate, settings](double step) { return rate(settings, step); },
      config_of(kind, settings)});
  return result;
}

namespace schedules {

LearningRate ExponentialDecay(const DecayOptions& options) {
  return make("ExponentialDecay", settings_of(options));
}

LearningRate InverseTimeDecay(const DecayOptions& options) {
  return make("InverseTimeDecay", settings_of(options));
}

LearningRate PolynomialDecay(const PolynomialDecayOptions& options) {
  return make("PolynomialDecay", {.initial = options.initial_learning_rate,
                                  .decay_steps = options.decay_steps,
                                  .end = options.end_learning_rate,
                                  .power = options.power,
                                  .cycle = options.cycle});
}

LearningRate CosineDecay(const CosineDecayOptions& options) {
  return make("CosineDecay", {.initial = options.initial_learning_rate,
                              .decay_steps = options.decay_steps,
                              .alpha = options.alpha,
                              .warmup_target = options.warmup_target,
                              .warmup_steps = options.warmup_steps});
}

LearningRate CosineDecayRestarts(const CosineDecayRestartsOptions& options) {
  return make("CosineDecayRestarts", {.initial = options.initial_learning_rate,
                                      .decay_steps = options.first_decay_steps,
                                      .alpha = options.alpha,
                                      .t_mul = options.t_mul,
                                      .m_mul = options.m_mul});
}

LearningRate PiecewiseConstantDecay(const std::vector<double>& boundaries,
                                    const std::vector<double>& values) {
  return make("PiecewiseConstantDecay", {.boundaries = boundaries, .values = values});
}

}  // namespace schedules
}  // namespace switchyard
