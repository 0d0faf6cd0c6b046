#include <switchyard/layers/merging.hpp>

#include "base/families.hpp"
#include "base/shapes.hpp"
#include "graph/leaves.hpp"

namespace switchyard {
namespace detail {
namespace {

using Combine = Tensor (*)(const Operand&, const Operand&);

bool has_mask(const Tensor& x) { return mask_of(x).defined(); }

// The mask of `x`, with an axis for the features; undefined if there is none.
Tensor entry_mask(const Tensor& x) {
  const Tensor mask = mask_of(x);
  return mask.defined() && mask.rank() < x.rank() ? ops::expand_dims(mask, -1) : mask;
}

Tensor fold(const Tensors& inputs, Combine combine) {
  return std::accumulate(inputs.begin() + 1, inputs.end(), inputs[0], combine);
}

// Undefined unless every input has a mask.
Tensor any_valid(const Tensors& inputs, Tensor (*mask)(const Tensor&)) {
  if (!std::ranges::all_of(inputs, has_mask)) return {};
  Tensors masks;
  for (const Tensor& x : inputs) masks.push_back(mask(x));
  return fold(masks, ops::logical_or);
}

Tensor product_of_valid(const Tensors& inputs) {
  Tensors factors;
  for (const Tensor& x : inputs)
    factors.push_back(has_mask(x) ? ops::where(entry_mask(x), x, 1) : x);
  const Tensor product = fold(factors, ops::multiply);
  const Tensor valid = any_valid(inputs, entry_mask);
  return valid.defined() ? ops::where(valid, product, 0) : product;
}

// A masked side takes the other's value, so that the other is picked.
Tensor extreme_of_valid(const Tensors& inputs, Combine pick) {
  Tensor best = inputs[0];
  Tensor valid = entry_mask(best);
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    const Tensor mask = entry_mask(inputs[i]);
    const Tensor x = mask.defined() ? ops::where(mask, inputs[i], best) : inputs[i];
    best = pick(valid.defined() ? ops::where(valid, best, x) : best, x);
    valid = valid.defined() && mask.defined() ? valid | mask : Tensor();
  }
  return best;
}

void need_two(const Tensors& inputs) {
  require(inputs.size() == 2, "takes two inputs, got {}", inputs.size());
}

struct MergeRule {
  const char* class_name;
  Tensor (*merge)(const Tensors& inputs);
};

constexpr MergeRule add_rule{"Add", [](const Tensors& in) { return fold(in, ops::add); }};
constexpr MergeRule subtract_rule{"Subtract", [](const Tensors& in) {
                                    need_two(in);
                                    return in[0] - in[1];
                                  }};
constexpr MergeRule average_rule{
    "Average", [](const Tensors& in) { return fold(in, ops::add) / std::ssize(in); }};
constexpr MergeRule multiply_rule{"Multiply", product_of_valid};
constexpr MergeRule maximum_rule{
    "Maximum", [](const Tensors& in) { return extreme_of_valid(in, ops::maximum); }};
constexpr MergeRule minimum_rule{
    "Minimum", [](const Tensors& in) { return extreme_of_valid(in, ops::minimum); }};

class MergeImpl : public BuiltinLayer {
 public:
  explicit MergeImpl(const MergeRule* rule, const LayerOptions& options = {})
      : BuiltinLayer(options), rule_(rule) {}

  std::string class_name() const override { return rule_->class_name; }

  Tensors call(const Tensors& inputs) override {
    require(!inputs.empty(), "needs at least one input");
    int rank = 0;
    for (const Tensor& x : inputs) rank = std::max(rank, x.rank());
    Tensors aligned = inputs;
    for (Tensor& x : aligned) {
      while (x.rank() > 0 && x.rank() < rank) x = ops::expand_dims(x, 1);
    }
    return {with_mask(rule_->merge(aligned), any_valid(inputs, mask_of))};
  }

 private:
  const MergeRule* rule_;
};

class ConcatenateImpl : public BuiltinLayer {
 public:
  explicit ConcatenateImpl(const layers::ConcatenateOptions& options = {})
      : BuiltinLayer(options), axis_(options.axis) {}

  std::string class_name() const override { return "Concatenate"; }
  void fields(Fields& f) override { f("axis", axis_); }

  Tensors call(const Tensors& inputs) override {
    require(!inputs.empty(), "needs at least one input");
    return {with_mask(ops::concatenate(inputs, axis_), joined_mask(inputs))};
  }

 private:
  Tensor joined_mask(const Tensors& inputs) const {
    if (std::ranges::none_of(inputs, has_mask)) return {};
    Tensors masks;
    for (const Tensor& x : inputs) {
      const Tensor entries = has_mask(x) ? entry_mask(x) : scalar(1, boolean);
      masks.push_back(broadcast_like(entries, x));
    }
    return ops::any(ops::concatenate(masks, axis_), -1);
  }

  int axis_;
};

class DotImpl : public BuiltinLayer {
 public:
  explicit DotImpl(std::vector<int> axes = {}, const layers::DotOptions& options = {})
      : BuiltinLayer(options), axes_(std::move(axes)), normalize_(options.normalize) {}

  std::string class_name() const override { return "Dot"; }

  void fields(Fields& f) override {
    f.required("axes", axes_);
    f("normalize", normalize_);
  }

  void configure() override {
    if (axes_.size() == 1) axes_.push_back(axes_[0]);
    require(axes_.size() == 2, "needs one axis or two, got {}", axes_.size());
  }

  Tensors call(const Tensors& inputs) override {
    need_two(inputs);
    Tensors sides;
    std::array<std::string, 2> subscripts;
    std::string kept = "a";
    for (int side = 0; side < 2; ++side) {
      const Tensor x = as_real(inputs[side]);
      const int contracted = Dims(x.shape()).axis(axes_[side]);
      require(contracted != 0, "cannot contract the batch axis");
      sides.push_back(normalize_ ? unit_length(x, contracted, 1e-7) : x);
      subscripts[side] = "a";
      for (int axis = 1; axis < x.rank(); ++axis) {
        if (axis != contracted) kept += static_cast<char>(kept.back() + 1);
        subscripts[side] += axis == contracted ? 'z' : kept.back();
      }
    }
    const auto size = [&](int side) {
      return dims_of(sides[side])[dims_of(sides[side]).axis(axes_[side])];
    };
    require(compatible(size(0), size(1)), "axis {} of shape {} does not match axis {} of shape {}",
            axes_[0], dims_of(sides[0]), axes_[1], dims_of(sides[1]));
    if (kept.size() == 1) return {ops::sum(sides[0] * sides[1], 1, true)};
    return {ops::einsum(subscripts[0] + "," + subscripts[1] + "->" + kept, sides)};
  }

 private:
  std::vector<int> axes_;
  bool normalize_;
};

}  // namespace

LayerList merging_layers() {
  return {blank<MergeImpl, &add_rule>,     blank<MergeImpl, &subtract_rule>,
          blank<MergeImpl, &average_rule>, blank<MergeImpl, &multiply_rule>,
          blank<MergeImpl, &maximum_rule>, blank<MergeImpl, &minimum_rule>,
          blank<ConcatenateImpl>,          blank<DotImpl>};
}

}  // namespace detail

using namespace detail;

layers::Add::Add(LayerOptions options) : Layer(configured<MergeImpl>(&add_rule, options)) {}

layers::Subtract::Subtract(LayerOptions options)
    : Layer(configured<MergeImpl>(&subtract_rule, options)) {}

layers::Average::Average(LayerOptions options)
    : Layer(configured<MergeImpl>(&average_rule, options)) {}

layers::Multiply::Multiply(LayerOptions options)
    : Layer(configured<MergeImpl>(&multiply_rule, options)) {}

layers::Maximum::Maximum(LayerOptions options)
    : Layer(configured<MergeImpl>(&maximum_rule, options)) {}

layers::Minimum::Minimum(LayerOptions options)
    : Layer(configured<MergeImpl>(&minimum_rule, options)) {}

layers::Concatenate::Concatenate(ConcatenateOptions options)
    : Layer(configured<ConcatenateImpl>(options)) {}

layers::Dot::Dot(ops::Axes axes, DotOptions options)
    : Layer(configured<DotImpl>(std::move(axes.list), options)) {}

}  // namespace switchyard
