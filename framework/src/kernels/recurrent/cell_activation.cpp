#include "kernels/recurrent/cell_activation.hpp"

#include <numbers>

namespace switchyard::detail {
namespace {

constexpr double selu_alpha = 1.6732632423543772;
constexpr double selu_scale = 1.0507009873554805;

double square(double x) { return x * x; }
double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return (x < 0 ? 0 : x) + std::log1p(std::exp(-std::abs(x))); }
double elu(double x) { return x > 0 ? x : std::expm1(x); }
double elu_slope(double x) { return x > 0 ? 1 : std::exp(x); }
double normal_share(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }
double normal_density(double x) { return std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi); }
// A line from 0 at -reach to 1 at reach, flat beyond.
double ramp(double x, double reach) { return std::clamp(x / (2 * reach) + 0.5, 0.0, 1.0); }
double ramp_slope(double x, double reach) { return std::abs(x) < reach ? 0.5 / reach : 0; }
double beyond_half(double x) { return std::abs(x) > 0.5 ? 1 : 0; }

using X = double;

constexpr CellActivation activations[] = {
    {"tanh", [](X x) { return std::tanh(x); }, [](X x) { return 1 - square(std::tanh(x)); },
     FusedActivation::tanh},
    {"sigmoid", sigmoid, [](X x) { return sigmoid(x) * sigmoid(-x); }, FusedActivation::sigmoid},
    {"relu", [](X x) { return x < 0 ? 0 : x; }, [](X x) { return x > 0 ? 1.0 : 0; },
     FusedActivation::relu},
    {"linear", [](X x) { return x; }, [](X) { return 1.0; }},
    {"hard_sigmoid", [](X x) { return ramp(x, 3); }, [](X x) { return ramp_slope(x, 3); }},
    {"keras2_hard_sigmoid", [](X x) { return ramp(x, 2.5); },
     [](X x) { return ramp_slope(x, 2.5); }},
    {"celu", elu, elu_slope},
    {"elu", elu, elu_slope},
    {"exponential", [](X x) { return std::exp(x); }, [](X x) { return std::exp(x); }},
    {"gelu", [](X x) { return x * normal_share(x); },
     [](X x) { return normal_share(x) + x * normal_density(x); }},
    {"hard_shrink", [](X x) { return x * beyond_half(x); }, beyond_half},
    {"hard_silu", [](X x) { return x * ramp(x, 3); },
     [](X x) { return ramp(x, 3) + x * ramp_slope(x, 3); }},
    {"hard_tanh", [](X x) { return std::clamp(x, -1.0, 1.0); },
     [](X x) { return 2 * ramp_slope(x, 1); }},
    {"leaky_relu", [](X x) { return x > 0 ? x : 0.2 * x; }, [](X x) { return x > 0 ? 1 : 0.2; }},
    {"log_sigmoid", [](X x) { return -softplus(-x); }, [](X x) { return sigmoid(-x); }},
    {"mish", [](X x) { return x * std::tanh(softplus(x)); },
     [](X x) {
       const double gate = std::tanh(softplus(x));
       return gate + x * (1 - square(gate)) * sigmoid(x);
     }},
    {"relu6", [](X x) { return std::clamp(x, 0.0, 6.0); },
     [](X x) { return x > 0 && x < 6 ? 1.0 : 0; }},
    {"selu", [](X x) { return selu_scale * (x > 0 ? x : selu_alpha * std::expm1(x)); },
     [](X x) { return selu_scale * (x > 0 ? 1 : selu_alpha * std::exp(x)); }},
    {"silu", [](X x) { return x * sigmoid(x); },
     [](X x) { return sigmoid(x) * (1 + x * sigmoid(-x)); }},
    {"soft_shrink", [](X x) { return x - std::clamp(x, -0.5, 0.5); }, beyond_half},
    {"softplus", softplus, sigmoid},
    {"softsign", [](X x) { return x / (1 + std::abs(x)); },
     [](X x) { return 1 / square(1 + std::abs(x)); }},
    {"sparse_plus", [](X x) { return x < 1 ? square(ramp(x, 1)) : x; },
     [](X x) { return ramp(x, 1); }},
    {"sparse_sigmoid", [](X x) { return ramp(x, 1); }, [](X x) { return ramp_slope(x, 1); }},
    {"squareplus", [](X x) { return (x + std::sqrt(x * x + 4)) / 2; },
     [](X x) { return (1 + x / std::sqrt(x * x + 4)) / 2; }},
    {"tanh_shrink", [](X x) { return x - std::tanh(x); }, [](X x) { return square(std::tanh(x)); }},
};

}  // namespace

const CellActivation& cell_activation(std::string_view name) {
  const auto* found = std::ranges::find(activations, name, &CellActivation::name);
  require(found != std::end(activations),
          "the activation \"{}\" is not supported in a recurrent layer, only element-wise ones",
          name);
  return *found;
}

}  // namespace switchyard::detail
