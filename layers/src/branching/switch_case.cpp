// SwitchCase is a recording of one switch; see ops/switch/switch.hpp.
#include <switchyard/layers/branching.hpp>

#include "core/traced.hpp"
#include "ops/control_flow.hpp"

namespace switchyard {

using namespace detail;

layers::SwitchCase::SwitchCase(Branches branches, SwitchCaseOptions options)
    : Layer(configured<TracedLayer>(
          "SwitchCase",
          [list = std::move(branches),
           otherwise = std::move(options.default_branch)](const Tensors& inputs) {
            require(!inputs.empty(), "takes the index as its first input");
            return switch_on(inputs[0], list, otherwise, {inputs.begin() + 1, inputs.end()}, {});
          },
          LayerOptions{options.trainable, std::move(options.name)})) {}

}  // namespace switchyard
