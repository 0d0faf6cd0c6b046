#pragma once

#include "base/families.hpp"
#include "base/shapes.hpp"

namespace switchyard::detail {

// What batch, layer and group normalization share: epsilon, gamma and beta.
template <class Options>
class StandardizingLayer : public BuiltinLayer {
 public:
  explicit StandardizingLayer(Options options = {})
      : BuiltinLayer(options), options_(std::move(options)) {}

  bool keeps_mask() const override { return true; }

  void fields(Fields& f) override {
    f("epsilon", options_.epsilon);
    f("center", options_.center);
    f("scale", options_.scale);
    f("beta_initializer", options_.beta_initializer);
    f("gamma_initializer", options_.gamma_initializer);
    f("beta_regularizer", options_.beta_regularizer);
    f("gamma_regularizer", options_.gamma_regularizer);
    f("beta_constraint", options_.beta_constraint);
    f("gamma_constraint", options_.gamma_constraint);
  }

  void configure() override {
    require(options_.epsilon >= 0, "epsilon cannot be {}", options_.epsilon);
  }

 protected:
  void add_weights(const Shape& shape) {
    if (options_.scale) {
      gamma_ = add_weight({.shape = shape,
                           .initializer = options_.gamma_initializer,
                           .regularizer = options_.gamma_regularizer,
                           .constraint = options_.gamma_constraint,
                           .name = "gamma"});
    }
    if (options_.center) {
      beta_ = add_weight({.shape = shape,
                          .initializer = options_.beta_initializer,
                          .regularizer = options_.beta_regularizer,
                          .constraint = options_.beta_constraint,
                          .name = "beta"});
    }
  }

  Options options_;
  Variable gamma_, beta_;
};

}  // namespace switchyard::detail
