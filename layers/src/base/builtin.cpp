#include "base/builtin.hpp"

#include "base/call.hpp"

namespace switchyard::detail {

Tensors BuiltinLayer::call_with(const Tensors& inputs, const CallOptions& options) {
  refuse_keywords(options);
  return call(inputs);
}

Tensors BuiltinLayer::call(const Tensors& inputs) {
  require(inputs.size() == 1, "takes one input, got {}", inputs.size());
  return {forward(inputs[0])};
}

Tensor BuiltinLayer::forward(const Tensor& /*x*/) { fail("takes a list of inputs"); }

void refuse_keywords(const CallOptions& options, const std::vector<std::string>& accepted) {
  std::vector<std::string> given;
  for (const auto& [keyword, tensor] : keyword_tensors(options)) given.push_back(keyword);
  if (options.use_causal_mask) given.emplace_back("use_causal_mask");
  if (options.return_attention_scores) given.emplace_back("return_attention_scores");
  for (const std::string& keyword : given) {
    require(keyword == "mask" || std::ranges::find(accepted, keyword) != accepted.end(),
            "does not take the argument {}", keyword);
  }
}

Index fixed_size(const Shape& shape, int axis) {
  require(shape[axis].known(), "needs a fixed size on axis {} of its input, which has shape {}",
          axis, shape);
  return shape[axis];
}

void check_size(const Tensor& x, int axis, Index size) {
  const Dims& shape = dims_of(x);
  require(!shape.ranked() || compatible(shape[shape.axis(axis)], size),
          "was built for size {} on axis {}, but this input has shape {}", size, axis, shape);
}

}  // namespace switchyard::detail
