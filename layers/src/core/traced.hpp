#pragma once

#include <switchyard/callable.hpp>

#include "base/builtin.hpp"
#include "base/call.hpp"

namespace switchyard::detail {

// One recorded run of a function of tensors, and what that run relied on.
struct Trace {
  Function body;  // Parameters are the flattened inputs, then captures.
  MaskLayout inputs, outputs;
  std::size_t arguments = 0;
  bool reads_ranks = true;
  bool reads_sizes = true;
  bool reads_values = true;
};

// A layer that is known by its calls takes its keyword tensors and its captures as further
// positional inputs.
Tensors all_handles(const LayerCall& call, const Tensors& flat);
// The same, flattened.
std::pair<Tensors, MaskLayout> all_positional(const LayerCall& call, const Tensors& flat);
// For such a layer. The most specific come first, since a call replays the first that fits.
std::vector<Trace> traces_of_calls(const Nodes& calls);

// Replays the first of `traces` that fits the inputs. Throws if none does.
Tensors replay_fitting(const std::vector<Trace>& traces, const Tensors& inputs);

// A layer that is a recording: Lambda and SwitchCase, and a user's layer once it has been loaded.
class TracedLayer : public BuiltinLayer {
 public:
  // Records `function` at the first call, and then releases it.
  TracedLayer(std::string class_name, Callable function, const LayerOptions& options);
  // A call replays the first of `traces` that fits its inputs.
  TracedLayer(std::string class_name, std::vector<Trace> traces, const LayerOptions& options);

  std::string class_name() const override { return class_name_; }
  std::string module() const override { return "switchyard"; }
  Tensors call(const Tensors& inputs) override;
  const std::vector<Trace>& traces() const { return traces_; }

 private:
  Tensors record(const Tensors& inputs);

  std::string class_name_;
  Callable function_;
  std::vector<Trace> traces_;
};

}  // namespace switchyard::detail
