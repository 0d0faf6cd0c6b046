// The list of optimizers, and the settings that they share.
#include <cmath>

#include "optimizers/codecs.hpp"
#include "optimizers/optimizer.hpp"

namespace switchyard {
namespace detail {
namespace {

struct Kind {
  const char* name;  // Spelt so that its snake case is what users write.
  Optimizer (*with_defaults)();
};

constexpr std::array kinds{
    Kind{"SGD", [] { return optimizers::SGD(); }},
    Kind{"Rmsprop", [] { return optimizers::RMSprop(); }},
    Kind{"Adam", [] { return optimizers::Adam(); }},
    Kind{"Adamw", [] { return optimizers::AdamW(); }},
    Kind{"Adagrad", [] { return optimizers::Adagrad(); }},
    Kind{"Adadelta", [] { return optimizers::Adadelta(); }},
    Kind{"Adamax", [] { return optimizers::Adamax(); }},
    Kind{"Nadam", [] { return optimizers::Nadam(); }},
    Kind{"Lamb", [] { return optimizers::Lamb(); }},
    Kind{"Lion", [] { return optimizers::Lion(); }},
    Kind{"Ftrl", [] { return optimizers::Ftrl(); }},
};

void fields(Fields& f, OptimizerSettings& settings) {
  f("learning_rate", settings.learning_rate);
  f("weight_decay", settings.weight_decay);
  f("clipnorm", settings.clipnorm);
  f("clipvalue", settings.clipvalue);
  f("global_clipnorm", settings.global_clipnorm);
  f("use_ema", settings.use_ema);
  f("ema_momentum", settings.ema_momentum);
  f("ema_overwrite_frequency", settings.ema_overwrite_frequency);
  f("gradient_accumulation_steps", settings.gradient_accumulation_steps);
  f.ignored("name");
  f.ignored("loss_scale_factor");  // Guards half precision against underflow; it cancels out.
  settings.rule->fields(f);
}

// In Keras these are off at zero.
void drop_unused(OptimizerSettings& settings) {
  for (auto* limit : {&settings.clipnorm, &settings.clipvalue, &settings.global_clipnorm}) {
    if (limit->value_or(1) <= 0) limit->reset();
  }
  for (auto* period : {&settings.ema_overwrite_frequency, &settings.gradient_accumulation_steps}) {
    if (*period == 0) period->reset();
  }
}

void legacy_fields(Fields& f, OptimizerSettings& settings) { settings.rule->legacy_fields(f); }

void check(const OptimizerSettings& settings) {
  const double rate = settings.learning_rate(0);
  require(rate >= 0 && std::isfinite(rate), "the learning rate cannot be {}", rate);
  settings.rule->check();
  check_share("ema_momentum", settings.ema_momentum);
  check_not_negative("weight_decay", settings.weight_decay.value_or(0));
  int clips = 0;
  for (const auto& limit : {settings.clipnorm, settings.clipvalue, settings.global_clipnorm}) {
    require(limit.value_or(1) > 0, "a clipping limit must be positive, got {}", limit.value_or(1));
    clips += limit ? 1 : 0;
  }
  require(clips <= 1, "only one of clipnorm, clipvalue and global_clipnorm can be set");
  require(settings.ema_overwrite_frequency.value_or(1) >= 1,
          "ema_overwrite_frequency must be at least 1");
  require(settings.gradient_accumulation_steps.value_or(2) >= 2,
          "gradient_accumulation_steps must be at least 2");
}

}  // namespace

void check_share(const char* name, double value) {
  require(value >= 0 && value <= 1, "{} cannot be {}", name, value);
}

void check_not_negative(const char* name, double value) {
  require(value >= 0, "{} cannot be {}", name, value);
}

void check_betas(double beta_1, double beta_2) {
  for (const double beta : {beta_1, beta_2})
    require(beta >= 0 && beta < 1, "beta_1 and beta_2 cannot be {}", beta);
}

Optimizer make_optimizer(OptimizerSettings settings) {
  in_context(settings.class_name, [&] { check(settings); });
  return OptimizerState::wrap(std::make_shared<OptimizerState>(std::move(settings)));
}

Config Codec<Optimizer>::write(const Optimizer& value) {
  const OptimizerSettings& settings = OptimizerState::of(value).settings;
  Config object =
      keras_object("keras.optimizers", settings.class_name, write_fields(settings, fields));
  // Keras passes over keys beside the class's name.
  if (const Config legacy = write_fields(settings, legacy_fields); !legacy.dict().empty())
    object["legacy_config"] = legacy;
  return object;
}

Optimizer Codec<Optimizer>::read(const Config& config) {
  if (config.is_text()) return config.text();
  const Optimizer defaults(keras_class_name(config));
  OptimizerSettings settings =
      read_fields(config.get("config"), fields, OptimizerState::of(defaults).settings);
  drop_unused(settings);
  return make_optimizer(read_fields(config.get("legacy_config"), legacy_fields, settings));
}

}  // namespace detail

Optimizer::Optimizer(const std::string& name)
    : Optimizer(detail::find_by_name(detail::kinds, "optimizer", name).with_defaults()) {}

}  // namespace switchyard
