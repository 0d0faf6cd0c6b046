// The optimizers' options: from C++, and to and from Keras's configuration.
#include <cmath>

#include "training/codecs.hpp"
#include "training/optimizer.hpp"

namespace switchyard {
namespace detail {
namespace {

using Settings = OptimizerSettings;

template <class Options>
Settings with_common(Settings s, const Options& o) {
  s.learning_rate = o.learning_rate;
  s.weight_decay = o.weight_decay;
  s.clipnorm = o.clipnorm;
  s.clipvalue = o.clipvalue;
  s.global_clipnorm = o.global_clipnorm;
  s.use_ema = o.use_ema;
  s.ema_momentum = o.ema_momentum;
  s.ema_overwrite_frequency = o.ema_overwrite_frequency;
  s.gradient_accumulation_steps = o.gradient_accumulation_steps;
  return s;
}

Settings settings_of(const optimizers::SGDOptions& o) {
  return with_common({.class_name = "SGD", .momentum = o.momentum, .variant = o.nesterov}, o);
}

Settings settings_of(const optimizers::RMSpropOptions& o) {
  return with_common({.class_name = "RMSprop",
                      .rule = UpdateRule::rmsprop,
                      .momentum = o.momentum,
                      .square_decay = o.rho,
                      .epsilon = o.epsilon,
                      .variant = o.centered},
                     o);
}

template <class Options>
Settings adam_settings(const char* class_name, const Options& o) {
  return with_common({.class_name = class_name,
                      .rule = UpdateRule::adam,
                      .momentum = o.beta_1,
                      .square_decay = o.beta_2,
                      .epsilon = o.epsilon,
                      .variant = o.amsgrad},
                     o);
}

Settings settings_of(const optimizers::AdamOptions& o) { return adam_settings("Adam", o); }

Settings settings_of(const optimizers::AdamWOptions& o) { return adam_settings("AdamW", o); }

Settings settings_of(const optimizers::AdagradOptions& o) {
  return with_common({.class_name = "Adagrad",
                      .rule = UpdateRule::adagrad,
                      .epsilon = o.epsilon,
                      .initial_accumulator_value = o.initial_accumulator_value},
                     o);
}

struct Kind {
  const char* name;
  Settings (*defaults)();
};

template <class Options>
Settings defaults() {
  return settings_of(Options());
}

constexpr std::array kinds{Kind{"SGD", defaults<optimizers::SGDOptions>},
                           Kind{"Rmsprop", defaults<optimizers::RMSpropOptions>},
                           Kind{"Adam", defaults<optimizers::AdamOptions>},
                           Kind{"Adamw", defaults<optimizers::AdamWOptions>},
                           Kind{"Adagrad", defaults<optimizers::AdagradOptions>}};

void fields(Fields& f, Settings& s) {
  f("learning_rate", s.learning_rate);
  f("weight_decay", s.weight_decay);
  f("clipnorm", s.clipnorm);
  f("clipvalue", s.clipvalue);
  f("global_clipnorm", s.global_clipnorm);
  f("use_ema", s.use_ema);
  f("ema_momentum", s.ema_momentum);
  f("ema_overwrite_frequency", s.ema_overwrite_frequency);
  f("gradient_accumulation_steps", s.gradient_accumulation_steps);
  f.ignored("name");
  f.ignored("loss_scale_factor");  // Guards half precision against underflow; it cancels out.
  if (s.rule != UpdateRule::sgd) f("epsilon", s.epsilon);
  if (s.rule == UpdateRule::adagrad)
    return f("initial_accumulator_value", s.initial_accumulator_value);
  const bool is_adam = s.rule == UpdateRule::adam;
  f(is_adam ? "beta_1" : "momentum", s.momentum);
  if (s.rule != UpdateRule::sgd) f(is_adam ? "beta_2" : "rho", s.square_decay);
  f(is_adam ? "amsgrad" : s.rule == UpdateRule::sgd ? "nesterov" : "centered", s.variant);
}

void check(const Settings& s) {
  const double rate = s.learning_rate(0);
  require(rate >= 0 && std::isfinite(rate), "the learning rate cannot be {}", rate);
  for (const double share : {s.momentum, s.square_decay, s.ema_momentum}) {
    require(share >= 0 && (share < 1 || (share == 1 && s.rule != UpdateRule::adam)),
            "a momentum, rho or beta cannot be {}", share);
  }
  for (const double value : {s.epsilon, s.initial_accumulator_value, s.weight_decay.value_or(0)}) {
    require(value >= 0, "epsilon, weight_decay and initial_accumulator_value cannot be {}", value);
  }
  int clips = 0;
  for (const std::optional<double>& limit : {s.clipnorm, s.clipvalue, s.global_clipnorm}) {
    require(limit.value_or(1) > 0, "a clipping limit must be positive, got {}", limit.value_or(1));
    clips += limit ? 1 : 0;
  }
  require(clips <= 1, "only one of clipnorm, clipvalue and global_clipnorm can be set");
  require(s.ema_overwrite_frequency.value_or(1) >= 1, "ema_overwrite_frequency must be at least 1");
  require(s.gradient_accumulation_steps.value_or(2) >= 2,
          "gradient_accumulation_steps must be at least 2");
}

Optimizer make(Settings settings) {
  Optimizer optimizer("sgd");
  OptimizerState::reset(optimizer, std::move(settings));
  return optimizer;
}

}  // namespace

void OptimizerState::reset(Optimizer& optimizer, OptimizerSettings settings) {
  in_context(settings.class_name, [&] { check(settings); });
  optimizer.state_ = std::make_shared<OptimizerState>(std::move(settings));
}

Config Codec<Optimizer>::write(const Optimizer& value) {
  const Settings& settings = OptimizerState::of(value).settings;
  return keras_object("keras.optimizers", settings.class_name, write_fields(settings, fields));
}

Optimizer Codec<Optimizer>::read(const Config& config) {
  if (config.is_text()) return config.text();
  return make(read_fields(config.get("config"), fields,
                          find_by_name(kinds, "optimizer", keras_class_name(config)).defaults()));
}

}  // namespace detail

using namespace detail;

Optimizer::Optimizer(const std::string& name) {
  OptimizerState::reset(*this, find_by_name(kinds, "optimizer", name).defaults());
}

Optimizer optimizers::SGD(const SGDOptions& options) { return make(settings_of(options)); }
Optimizer optimizers::RMSprop(const RMSpropOptions& options) { return make(settings_of(options)); }
Optimizer optimizers::Adam(const AdamOptions& options) { return make(settings_of(options)); }
Optimizer optimizers::AdamW(const AdamWOptions& options) { return make(settings_of(options)); }
Optimizer optimizers::Adagrad(const AdagradOptions& options) { return make(settings_of(options)); }

}  // namespace switchyard
