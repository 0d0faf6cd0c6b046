#include <switchyard/activation_function.hpp>
#include <switchyard/ops.hpp>

#include "config/fields.hpp"

namespace switchyard {
namespace {

using namespace detail;
using namespace ops;
using X = const Tensor&;

struct Entry {
  const char* name;
  Tensor (*function)(X);
};

Tensor glu(X x) {
  const Tensors halves = split(x, 2, -1);
  return halves[0] * sigmoid(halves[1]);
}

// The projection on the simplex: relu(x - threshold), where the threshold makes the sum 1.
Tensor sparsemax(X x) {
  const Tensor at_least = cast(expand_dims(x, -2) >= expand_dims(x, -1), x.dtype());
  const Tensor candidates = (sum(at_least * expand_dims(x, -2), -1) - 1) / sum(at_least, -1);
  return relu(x - max(candidates, -1, true));
}

constexpr std::array activations{
    Entry{"linear", [](X x) { return x; }},
    Entry{"celu", [](X x) { return elu(x); }},
    Entry{"elu", [](X x) { return elu(x); }},
    Entry{"exponential", ops::exp},
    Entry{"gelu", [](X x) { return gelu(x); }},
    Entry{"glu", glu},
    Entry{"hard_shrink", [](X x) { return where(ops::abs(x) <= 0.5, 0, x); }},
    Entry{"hard_sigmoid", hard_sigmoid},
    Entry{"hard_silu", hard_silu},
    Entry{"hard_tanh", [](X x) { return clip(x, -1, 1); }},
    Entry{"keras2_hard_sigmoid", [](X x) { return clip(0.2 * x + 0.5, 0, 1); }},
    Entry{"leaky_relu", [](X x) { return leaky_relu(x); }},
    Entry{"log_sigmoid", log_sigmoid},
    Entry{"log_softmax", [](X x) { return log_softmax(x); }},
    Entry{"mish", [](X x) { return x * ops::tanh(softplus(x)); }},
    Entry{"relu", relu},
    Entry{"relu6", relu6},
    Entry{"selu", selu},
    Entry{"sigmoid", sigmoid},
    Entry{"silu", silu},
    Entry{"soft_shrink", [](X x) { return x - clip(x, -0.5, 0.5); }},
    Entry{"softmax", [](X x) { return softmax(x); }},
    Entry{"softplus", softplus},
    Entry{"softsign", softsign},
    Entry{"sparse_plus", [](X x) { return where(x < 1, square(relu(x + 1)) / 4, x); }},
    Entry{"sparse_sigmoid", [](X x) { return clip((x + 1) / 2, 0, 1); }},
    Entry{"sparsemax", sparsemax},
    Entry{"squareplus", [](X x) { return (x + ops::sqrt(square(x) + 4)) / 2; }},
    Entry{"tanh", ops::tanh},
    Entry{"tanh_shrink", [](X x) { return x - ops::tanh(x); }},
};

const Entry& entry_for(const std::string& name) {
  return find_by_name(activations, "activation",
                      name == "swish"        ? "silu"
                      : name == "hard_swish" ? "hard_silu"
                                             : name);
}

}  // namespace

ActivationFunction::ActivationFunction(const std::string& name) : name_(entry_for(name).name) {}

Tensor ActivationFunction::operator()(const Tensor& x) const {
  return entry_for(name_).function(x);
}

Config detail::Codec<ActivationFunction>::write(const ActivationFunction& value) {
  return value.name();
}

ActivationFunction detail::Codec<ActivationFunction>::read(const Config& config) {
  if (config.is_null()) return {};
  require(config.is_text(), "the activation {} is a Python object; only names are supported",
          config.get("config").is_text() ? config.at("config") : config);
  return config.text();
}

}  // namespace switchyard
