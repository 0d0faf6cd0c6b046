#include <switchyard/ops/math.hpp>
#include <switchyard/predictor.hpp>
#include <switchyard/settings.hpp>

#include "compiler/compile.hpp"
#include "core/weight_memory.hpp"
#include "graph/leaves.hpp"
#include "model/model_impl.hpp"
#include "ops/effects.hpp"
#include "runtime/executor.hpp"

namespace switchyard {

using namespace detail;

namespace {

// What the copies of a Predictor share.
struct Snapshot {
  std::shared_ptr<const Plan> plan;
  std::vector<std::string> input_names, output_names;
  Tensors state_variables;
  int threads = 1;
  Index most_rows = 1;
  bool is_updatable = false;
  std::vector<Variable>
      weights;  // If it is: those of the model, which the plan reads as variables.
};

// The values for Snapshot::weights. Copies of a Predictor share them, so they never change.
using WeightValues = std::shared_ptr<const std::vector<Array>>;

WeightValues copies_of(const std::vector<Variable>& weights) {
  std::vector<Array> values;
  for (const Variable& weight : weights) values.push_back(weight_copy(weight_of(weight).value));
  return std::make_shared<const std::vector<Array>>(std::move(values));
}

// Without its states, which each Predictor has for itself.
std::vector<Variable> weights_of(const Model& model) {
  const Tensors list = state_variables(impl_of(model).graph().function);
  const TensorSet states(list.begin(), list.end());
  std::vector<Variable> weights = model.weights();
  std::erase_if(weights, [&](const Variable& weight) { return states.contains(weight); });
  visit_layers(model, [&](const Layer& layer) {
    weights.insert(weights.end(), state_of(layer).tables.begin(), state_of(layer).tables.end());
  });
  return weights;
}

std::shared_ptr<const Plan> plan_for(Function graph, bool is_updatable, int threads) {
  // Results are read after the states have moved on. Freezing sees to that; here a product does.
  if (is_updatable && !state_variables(graph).empty()) {
    for (Tensor& result : graph.results) result = is_real(result.dtype()) ? result * 1 : result;
  }
  return compile(
      graph, {.freezes_variables = !is_updatable, .keeps_added_losses = false, .threads = threads});
}

// A Predictor's random numbers, from which those of its copies branch off.
class RandomStream {
 public:
  explicit RandomStream(std::uint64_t seed) { reseed(seed); }

  void reseed(std::uint64_t seed) {
    key_ = mix(seed, 0);
    runs_ = 0;
    copies_ = 0;
  }
  // The step holds the key too, for the ops that have a seed of their own.
  Draw next() { return {key_, key_ + runs_++}; }
  std::uint64_t seed_for_copy() const { return mix(~key_, copies_++); }

 private:
  std::uint64_t key_ = 0;
  std::uint64_t runs_ = 0;
  mutable std::atomic<std::uint64_t> copies_{0};  // Many threads may copy one Predictor at once.
};

std::size_t position_of(Predictor::Port port, const std::vector<std::string>& names,
                        const char* kind) {
  const auto& [position, name] = parts_of(port);
  if (name) return position_among(kind, *name, names);
  require(position >= 0 && position < std::ssize(names), "the model has no {} {}; it has {}", kind,
          position, names.size());
  return position;
}

}  // namespace

struct Predictor::Impl {
  struct Input {
    Dims shape;  // With unknown sizes until it is resized.
    Array buffer;
    bool has_rows;
  };

  Impl(std::shared_ptr<const Snapshot> shared, std::vector<Input> given_inputs,
       std::vector<Array> given_states, WeightValues given_weights, std::uint64_t seed)
      : snapshot(std::move(shared)),
        inputs(std::move(given_inputs)),
        states(std::move(given_states)),
        executor(snapshot->plan, snapshot->threads),
        random(seed) {
    for (Input& input : inputs) input.buffer = input.buffer.copy();
    for (std::size_t i = 0; i < states.size(); ++i) {
      states[i] = states[i].copy();
      executor.rebind(snapshot->state_variables[i], states[i].mutable_data());
    }
    bind(std::move(given_weights));
    executor.reserve(snapshot->most_rows);
  }

  void bind(WeightValues values) {
    weights = std::move(values);
    for (std::size_t i = 0; i < weights->size(); ++i)
      executor.rebind(snapshot->weights[i], const_cast<void*>((*weights)[i].data()));
    has_results = false;
  }

  Input& sized_input(std::size_t i) {
    require(inputs[i].buffer.size() > 0 || inputs[i].shape.known(),
            "input \"{}\" has shape {}: call resize_input first", snapshot->input_names[i],
            inputs[i].shape);
    return inputs[i];
  }

  const Value& result(Port port) const {
    const std::size_t i = position_of(port, snapshot->output_names, "output");
    require(has_results, "there are no outputs until a run succeeds");
    return executor.result(i);
  }

  std::shared_ptr<const Snapshot> snapshot;
  std::vector<Input> inputs;
  std::vector<Array> states;
  WeightValues weights;
  Executor executor;
  RandomStream random;
  bool has_results = false;
};

namespace {

template <class Impl>
Impl& checked(const std::unique_ptr<Impl>& impl) {
  require(impl != nullptr, "this Predictor was moved from");
  return *impl;
}

}  // namespace

Predictor Model::predictor(const PredictorOptions& options) const {
  require(options.max_batch_size > 0, "max_batch_size must be positive, got {}",
          options.max_batch_size);
  require(options.threads >= 0, "threads cannot be {}", options.threads);
  ModelImpl& model = impl_of(*this);
  const ModelGraph& graph = model.graph();

  auto snapshot = std::make_shared<Snapshot>();
  snapshot->threads = options.threads > 0 ? options.threads : num_threads();
  snapshot->plan = plan_for(graph.without_masks(), options.updatable, snapshot->threads);
  snapshot->is_updatable = options.updatable;
  if (options.updatable) snapshot->weights = weights_of(*this);
  snapshot->state_variables = state_variables(snapshot->plan->graph);
  snapshot->input_names = graph.input_names;
  snapshot->output_names = graph.output_names;

  std::vector<Predictor::Impl::Input> inputs;
  for (const Tensor& parameter : graph.function.parameters) {
    Dims shape = dims_of(parameter);
    const bool has_rows = shape.rank() > 0 && shape[0] < 0;
    if (has_rows) shape[0] = options.max_batch_size;
    inputs.push_back({shape,
                      Array::zeros(shape.known() ? shape.to_shape() : Shape{0}, parameter.dtype()),
                      has_rows});
  }
  snapshot->most_rows = options.max_batch_size;
  // The rows of a fixed batch may still be routed.
  if (std::ranges::none_of(inputs, &Predictor::Impl::Input::has_rows)) {
    for (const Predictor::Impl::Input& input : inputs) {
      if (input.shape.rank() > 0)
        snapshot->most_rows = std::max(snapshot->most_rows, input.shape[0]);
    }
  }
  std::vector<Array> states;
  for (const Tensor& variable : snapshot->state_variables)
    states.push_back(weight_of(variable).value);
  WeightValues values = copies_of(snapshot->weights);
  return Predictor(std::make_unique<Predictor::Impl>(std::move(snapshot), std::move(inputs),
                                                     std::move(states), std::move(values),
                                                     model.training.draws.next_predictor_seed()));
}

Predictor::Predictor(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

Predictor::Predictor(const Predictor& other) {
  const Impl& original = checked(other.impl_);
  impl_ = std::make_unique<Impl>(original.snapshot, original.inputs, original.states,
                                 original.weights, original.random.seed_for_copy());
}

Predictor& Predictor::operator=(const Predictor& other) {
  if (this != &other) *this = Predictor(other);
  return *this;
}

Predictor::Predictor(Predictor&& other) noexcept = default;
Predictor& Predictor::operator=(Predictor&& other) noexcept = default;
Predictor::~Predictor() = default;

Predictor::Buffer Predictor::input_buffer(Port port, DType dtype) {
  Impl& impl = checked(impl_);
  const std::size_t i = position_of(port, impl.snapshot->input_names, "input");
  Array& buffer = impl.sized_input(i).buffer;
  require(buffer.dtype() == dtype, "input \"{}\" is {}, not {}", impl.snapshot->input_names[i],
          buffer.dtype(), dtype);
  return {buffer.mutable_data(), static_cast<std::size_t>(buffer.size())};
}

void Predictor::resize_input(Port port, const Shape& shape) {
  Impl& impl = checked(impl_);
  const std::size_t i = position_of(port, impl.snapshot->input_names, "input");
  const Type& declared = type_of(impl.snapshot->plan->graph.parameters[i]);
  require(shape.known() && compatible(Dims(shape), declared.shape),
          "input \"{}\" needs shape {} with every size given, but got {}",
          impl.snapshot->input_names[i], declared.shape, shape);
  impl.inputs[i].buffer = Array::zeros(shape, declared.dtype);
  impl.inputs[i].shape = Dims(shape);
  impl.has_results = false;
}

void Predictor::run(std::int64_t rows) {
  Impl& impl = checked(impl_);
  impl.has_results = false;
  for (std::size_t i = 0; i < impl.inputs.size(); ++i) {
    const Impl::Input& input = impl.sized_input(i);
    Dims shape = input.shape;
    if (input.has_rows) {
      require(rows >= 0 && rows <= shape[0], "cannot run {} rows: input \"{}\" has room for {}",
              rows, impl.snapshot->input_names[i], shape[0]);
      shape[0] = rows;
    }
    impl.executor.set_input(i, input.buffer.data(), shape);
  }
  const Draw draw = impl.random.next();
  const RunOptions options{.seed = draw.seed, .step = draw.step, .rows = rows};
  if (impl.states.empty()) {
    impl.executor.run(options);
  } else {
    apply_updates(impl.executor.run_with_effects(options), false);
  }
  impl.has_results = true;
}

Predictor::Buffer Predictor::output_buffer(Port port, DType dtype) const {
  const Value& result = checked(impl_).result(port);
  require(result.dtype == dtype, "this output is {}, not {}", result.dtype, dtype);
  return {result.data, static_cast<std::size_t>(result.size)};
}

Shape Predictor::output_shape(Port port) const {
  return checked(impl_).result(port).shape.to_shape();
}

void Predictor::set_random_seed(std::uint64_t seed) { checked(impl_).random.reseed(seed); }

void Predictor::update_weights(const Model& model) {
  Impl& impl = checked(impl_);
  require(impl.snapshot->is_updatable,
          "this Predictor has folded its weights; make it with {{.updatable = true}}");
  const std::vector<Variable> given = weights_of(model);
  check_alike(impl.snapshot->weights, given, describe(model));
  impl.bind(copies_of(given));
}

void Predictor::reset_states() {
  for (Array& state : checked(impl_).states)
    zero_bytes(state.mutable_data(), state.size() * bytes_of(state.dtype()));
}

}  // namespace switchyard
