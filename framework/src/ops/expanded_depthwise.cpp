#include "ops/expanded_depthwise.hpp"

#include "kernels/product.hpp"
#include "ops/convolution.hpp"
#include "ops/dense.hpp"
#include "ops/elementwise.hpp"
#include "ops/epilogue.hpp"
#include "ops/registry.hpp"

namespace switchyard::detail {
namespace {

// In floats, for one image: about half of the second-level cache.
constexpr Index least_expanded_size = 128 * Index{1024};
// They are packed for each call, and read again for each strip.
constexpr Index most_weights = 32 * Index{1024};

// The inputs are those of the product, and then the convolution's kernel and bias.
struct ExpandedSpec {
  struct Stage {
    const OpDef* op = nullptr;
    Attributes attributes{};
  };

  Stage product, activation, depthwise;
  int product_inputs;
  Convolution geometry;  // But for the count of images.
};

class Expansion final : public PixelSource {
 public:
  Expansion(const ExpandedSpec& spec, Kernel& k) : kernel_(k) {
    const Index features = k.in(1).shape[0];
    const Index units = k.in(1).shape[1];
    auto* packed = k.scratch<float>(packed_size(features, units));
    pack_matrix({k.in(1).as<float>(), units}, features, units, packed);
    product_ = {.n = units,
                .k = features,
                .a = {k.in(0).as<float>(), features},
                .c_stride = units,
                .bias = spec.product_inputs == 3 ? k.in(2).as<float>() : nullptr,
                .activation = spec.product.op->epilogue->activation(spec.product.attributes),
                .packed_b = packed};
    if (spec.activation.op == nullptr) return;
    const Formula formula = formula_of(*spec.activation.op, spec.activation.attributes);
    if (const std::optional<Bounds> bounds = formula.as_bounds()) {
      product_.finish.bounds = *bounds;
    } else {
      formula_ = formula;
    }
  }

  void make(Index first_pixel, Index pixels, float* target, int lane) const override {
    Product<float> part = product_;
    part.m = pixels;
    part.a.data = part.a.at(first_pixel, 0);
    part.c = target;
    Value values;
    values.set_shape({pixels, part.n});
    values.data = target;
    const std::array inputs{&values};
    std::optional<BoundFormula> bound;
    if (formula_) part.finish.finisher = &bound.emplace(*formula_, inputs, values);
    tuned_product(part, kernel_.threads().lane(lane));
  }

 private:
  Kernel& kernel_;
  Product<float> product_;
  std::optional<Formula> formula_;
};

void expanded_kernel(Kernel& k) {
  const auto& spec = k.attributes<ExpandedSpec>();
  Convolution c = spec.geometry;
  c.images = k.in(0).shape[0];
  const int first = spec.product_inputs;
  const Finish finish = finish_after(c.activation, k);
  tuned_depthwise(c, Expansion(spec, k),
                  {.x = nullptr,
                   .weights = k.in(first).as<float>(),
                   .bias = k.count() > first + 1 ? k.in(first + 1).as<float>() : nullptr,
                   .y = k.out(0).as<float>(),
                   .bounds = finish.bounds,
                   .finisher = finish.finisher},
                  k);
}

void infer_expanded(Inference& in) {
  const Convolution& c = in.attributes<ExpandedSpec>().geometry;
  const Dims& x = in.shape(0);
  require(x.rank() == 4 && x[1] == c.vertical.input && x[2] == c.horizontal.input &&
              compatible(x[3], in.shape(1)[0]),
          "was not made for shape {}", x);
  in.outputs[0].shape = image_shape(x, c.vertical.output, c.horizontal.output, c.filters);
}

Tensors decompose_expanded(const Tensors& inputs, const Attributes& attributes) {
  const auto& spec = attributes.as<ExpandedSpec>();
  const auto kernel = inputs.begin() + spec.product_inputs;
  Tensors rest{apply(*spec.product.op, Tensors(inputs.begin(), kernel), spec.product.attributes)};
  if (spec.activation.op != nullptr)
    rest = {apply(*spec.activation.op, rest, spec.activation.attributes)};
  rest.insert(rest.end(), kernel, inputs.end());
  return {apply(*spec.depthwise.op, rest, spec.depthwise.attributes)};
}

constinit const OpDef expanded_depthwise_op{.name = "expanded_depthwise",
                                            .min_inputs = 3,
                                            .max_inputs = 5,
                                            .flags = is_internal | takes_finish,
                                            .infer = infer_expanded,
                                            .kernel = expanded_kernel,
                                            .row_wise = row_wise_in_first_input,
                                            .decompose = decompose_expanded};

bool can_follow(const Node& product, const Node& activation) {
  return activation.inputs.size() == 1 && runs_as_formula(activation) &&
         product.op->epilogue->activation(product.attributes) <= FusedActivation::relu;
}

}  // namespace

Tensor expanded_depthwise(const Node& product, const Node* activation, const Node& depthwise,
                          std::span<const Tensor> kernel_and_bias) {
  if (!is_plain_dense(product) || product.types[0].dtype != float32 ||
      (activation != nullptr && !can_follow(product, *activation)))
    return {};
  const Dims& expanded = product.types[0].shape;
  if (expanded.rank() != 4 || !expanded.without(0).known() ||
      expanded.without(0).size() < least_expanded_size ||
      dims_of(product.inputs[1]).size() > most_weights) {
    return {};
  }
  const std::optional<Convolution> geometry = depthwise_geometry(depthwise);
  if (!geometry) return {};
  ExpandedSpec spec{{product.op, product.attributes},
                    {},
                    {depthwise.op, depthwise.attributes},
                    static_cast<int>(product.inputs.size()),
                    *geometry};
  if (activation != nullptr) spec.activation = {activation->op, activation->attributes};
  Tensors inputs = product.copy_of_inputs();
  inputs.insert(inputs.end(), kernel_and_bias.begin(), kernel_and_bias.end());
  return apply(expanded_depthwise_op, std::move(inputs), std::move(spec));
}

OpList expanded_depthwise_ops() { return {&expanded_depthwise_op}; }

}  // namespace switchyard::detail
