#include <cmath>
#include <numbers>

#include "optimizers/codecs.hpp"

namespace switchyard {
namespace {

using namespace detail;

// Every option that a schedule may have. Each class lists those that it does.
struct Settings {
  double initial = 0;
  double decay_steps = 0;  // Keras takes fractions of steps too.
  double decay_rate = 0, end = 1e-4, power = 1, alpha = 0, t_mul = 2, m_mul = 1;
  bool staircase = false, cycle = false;
  std::optional<double> warmup_target{};
  double warmup_steps = 0;
  std::vector<double> boundaries{}, values{};

  double periods(double step) const {
    const double exact = step / decay_steps;
    return staircase ? std::floor(exact) : exact;
  }
  double cosine(double fraction, double height = 1) const {
    return (1 - alpha) * height * (1 + std::cos(std::numbers::pi * fraction)) / 2 + alpha;
  }
};

void period_fields(Fields& f, Settings& settings, const char* key = "decay_steps") {
  f.required("initial_learning_rate", settings.initial);
  f.required(key, settings.decay_steps);
  require(settings.decay_steps > 0, "{} must be positive, got {}", key, settings.decay_steps);
}

void decay_fields(Fields& f, Settings& settings) {
  period_fields(f, settings);
  f.required("decay_rate", settings.decay_rate);
  f("staircase", settings.staircase);
}

void polynomial_fields(Fields& f, Settings& settings) {
  period_fields(f, settings);
  f("end_learning_rate", settings.end);
  f("power", settings.power);
  f("cycle", settings.cycle);
}

double polynomial(const Settings& settings, double step) {
  const double periods = settings.periods(step);
  const double fraction =
      settings.cycle ? periods / std::max(1.0, std::ceil(periods)) : std::min(periods, 1.0);
  return (settings.initial - settings.end) * std::pow(1 - fraction, settings.power) + settings.end;
}

void cosine_fields(Fields& f, Settings& settings) {
  period_fields(f, settings);
  f("alpha", settings.alpha);
  f("warmup_target", settings.warmup_target);
  f("warmup_steps", settings.warmup_steps);
}

double cosine(const Settings& settings, double step) {
  const double warmup = settings.warmup_target ? settings.warmup_steps : 0;
  const double peak = settings.warmup_target.value_or(settings.initial);
  if (step < warmup) return settings.initial + (peak - settings.initial) * step / warmup;
  return peak * settings.cosine(std::min(settings.periods(step - warmup), 1.0));
}

void restart_fields(Fields& f, Settings& settings) {
  period_fields(f, settings, "first_decay_steps");
  f("t_mul", settings.t_mul);
  f("m_mul", settings.m_mul);
  f("alpha", settings.alpha);
}

double cosine_restarts(const Settings& settings, double step) {
  const double periods = settings.periods(step);
  const double restarts =
      std::floor(settings.t_mul == 1
                     ? periods
                     : std::log(1 - periods * (1 - settings.t_mul)) / std::log(settings.t_mul));
  const double length = std::pow(settings.t_mul, restarts);
  const double start = settings.t_mul == 1 ? restarts : (1 - length) / (1 - settings.t_mul);
  return settings.initial *
         settings.cosine((periods - start) / length, std::pow(settings.m_mul, restarts));
}

void piecewise_fields(Fields& f, Settings& settings) {
  f.required("boundaries", settings.boundaries);
  f.required("values", settings.values);
  require(settings.values.size() == settings.boundaries.size() + 1 &&
              std::ranges::is_sorted(settings.boundaries),
          "needs rising boundaries, and one more value than boundaries");
}

struct ScheduleKind {
  const char* name;
  void (*fields)(Fields&, Settings&);
  double (*rate)(const Settings&, double step);
};

constexpr std::array schedule_kinds{
    ScheduleKind{"ExponentialDecay", decay_fields,
                 [](const Settings& settings, double step) {
                   return settings.initial * std::pow(settings.decay_rate, settings.periods(step));
                 }},
    ScheduleKind{"InverseTimeDecay", decay_fields,
                 [](const Settings& settings, double step) {
                   return settings.initial / (1 + settings.decay_rate * settings.periods(step));
                 }},
    ScheduleKind{"PolynomialDecay", polynomial_fields, polynomial},
    ScheduleKind{"CosineDecay", cosine_fields, cosine},
    ScheduleKind{"CosineDecayRestarts", restart_fields, cosine_restarts},
    ScheduleKind{"PiecewiseConstantDecay", piecewise_fields,
                 [](const Settings& settings, double step) {
                   return settings.values[std::ranges::lower_bound(settings.boundaries, step) -
                                          settings.boundaries.begin()];
                 }},
};

Config config_of(const ScheduleKind& kind, const Settings& settings) {
  return keras_object("keras.optimizers.schedules", kind.name,
                      in_context(kind.name, [&] { return write_fields(settings, kind.fields); }));
}

LearningRate make(const char* name, const Settings& settings) {
  return Codec<LearningRate>::read(
      config_of(find_by_name(schedule_kinds, "schedule", name), settings));
}

Settings settings_of(const schedules::DecayOptions& o) {
  return {.initial = o.initial_learning_rate,
          .decay_steps = static_cast<double>(o.decay_steps),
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
  const ScheduleKind& kind = find_by_name(schedule_kinds, "schedule", keras_class_name(config));
  const auto settings = read_fields<Settings>(config.at("config"), [&](Fields& f, Settings& read) {
    kind.fields(f, read);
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
                                  .decay_steps = static_cast<double>(options.decay_steps),
                                  .end = options.end_learning_rate,
                                  .power = options.power,
                                  .cycle = options.cycle});
}

LearningRate CosineDecay(const CosineDecayOptions& options) {
  return make("CosineDecay", {.initial = options.initial_learning_rate,
                              .decay_steps = static_cast<double>(options.decay_steps),
                              .alpha = options.alpha,
                              .warmup_target = options.warmup_target,
                              .warmup_steps = static_cast<double>(options.warmup_steps)});
}

LearningRate CosineDecayRestarts(const CosineDecayRestartsOptions& options) {
  return make("CosineDecayRestarts", {.initial = options.initial_learning_rate,
                                      .decay_steps = static_cast<double>(options.first_decay_steps),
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
