#include <switchyard/layers/sequences.hpp>
#include <switchyard/ops.hpp>

#include "base/families.hpp"
#include "ops/internal.hpp"
#include "sequences/steps.hpp"

namespace switchyard {
namespace detail {
namespace {

bool is_batch_normalization(const Layer& layer) {
  return state_of(layer).class_name == "BatchNormalization";
}

class TimeDistributedImpl : public BuiltinLayer {
 public:
  explicit TimeDistributedImpl(Layer layer = {}, const LayerOptions& options = {})
      : BuiltinLayer(options), layer_(std::move(layer)) {}

  std::string class_name() const override { return "TimeDistributed"; }
  bool keeps_mask() const override { return true; }
  void fields(Fields& f) override { f.required("layer", layer_); }
  void configure() override { state().add_child(layer_, "layer"); }

  Tensor forward(const Tensor& x) override {
    require(x.rank() >= 3, "needs an input of shape (rows, steps, ...), got {}", dims_of(x));
    // One flag for each row of the inner layer means something only to batch statistics.
    Tensor mask = mask_of(x);
    if (mask.defined() && mask.rank() < 3 && !is_batch_normalization(layer_)) mask = {};
    const Index steps = dims_of(x)[1];
    if (steps <= 0 || steps > most_separate_steps || !counts_rows()) return all_at_once(x, mask);
    return ops::cond(
        ops::training(), [&] { return step_by_step(x, mask); },
        [&] { return all_at_once(x, mask); });
  }

 private:
  // Each such step is a copy of the layer's graph.
  static constexpr Index most_separate_steps = 1024;

  // Whether training depends on which rows make one call.
  bool counts_rows() const {
    bool found = false;
    visit_layers(layer_, [&](const Layer& part) {
      found = found || is_batch_normalization(part) ||
              (!part.is(layer_) && state_of(part).penalizes_activity());
    });
    return found;
  }

  // Keras 3 leaves out the activity penalty of the wrapped layer, but not of those inside it.
  Tensor inner(const Tensor& x, const Tensor& mask) const {
    struct Restore {
      ~Restore() { place = value; }
      Regularizer& place;
      Regularizer value;
    };
    Regularizer& activity = state_of(layer_).activity_regularizer;
    const Restore restore{activity, std::exchange(activity, {})};
    return layer_(with_mask(x, mask));
  }

  Tensor all_at_once(const Tensor& x, const Tensor& mask) const {
    const Tensor y = inner(steps_as_rows(x), mask.defined() ? steps_as_rows(mask) : mask);
    return rows_as_steps(y, x);
  }

  // Keras takes batch statistics and activity penalties for each step apart.
  Tensor step_by_step(const Tensor& x, const Tensor& mask) const {
    Tensors steps;
    for (Index step = 0; step < dims_of(x)[1]; ++step) {
      steps.push_back(
          inner(ops::take(x, step, 1), mask.defined() ? ops::take(mask, step, 1) : mask));
    }
    return ops::stack(steps, 1);
  }

  Layer layer_;
};

class MaskingImpl : public BuiltinLayer {
 public:
  explicit MaskingImpl(double mask_value = 0, const LayerOptions& options = {})
      : BuiltinLayer(options), mask_value_(mask_value) {}

  std::string class_name() const override { return "Masking"; }
  void fields(Fields& f) override { f("mask_value", mask_value_); }

  Tensor forward(const Tensor& x) override {
    const Tensor mask = ops::any(x != mask_value_, -1);
    return with_mask(ops::where(ops::expand_dims(mask, -1), x, 0), mask);
  }

 private:
  double mask_value_;
};

}  // namespace

LayerList sequence_layers() { return {blank<TimeDistributedImpl>, blank<MaskingImpl>}; }

}  // namespace detail

using namespace detail;

layers::TimeDistributed::TimeDistributed(Layer layer, LayerOptions options)
    : Layer(configured<TimeDistributedImpl>(std::move(layer), std::move(options))) {}

layers::Masking::Masking(double mask_value, LayerOptions options)
    : Layer(configured<MaskingImpl>(mask_value, std::move(options))) {}

}  // namespace switchyard
