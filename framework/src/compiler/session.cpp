#include "compiler/session.hpp"

#include "compiler/compile.hpp"
#include "core/random.hpp"
#include "graph/leaves.hpp"
#include "ops/effects.hpp"
#include "ops/streaming.hpp"
#include "passes/measure.hpp"

namespace switchyard::detail {
namespace {

void copy_values(Array& target, const Array& source) {
  copy_bytes(target.mutable_data(), source.data(), source.size() * bytes_of(source.dtype()));
}

}  // namespace

StreamRequest stream_request(const std::vector<std::string>& input_names,
                             const std::vector<std::string>& streamed_inputs, Index max_history) {
  require(max_history >= 0, "max_history cannot be {}", max_history);
  StreamRequest request{.max_history = max_history};
  for (const std::string& name : streamed_inputs) {
    request.has_steps.resize(input_names.size());
    request.has_steps[position_among("input", name, input_names)] = true;
  }
  return request;
}

void check_position(const char* kind, Index position, const std::vector<std::string>& names) {
  require(position >= 0 && position < std::ssize(names), "the model has no {} {}; it has {}", kind,
          position, names.size());
}

// All that the memory of a stream depends on.
struct Session::StreamLayout {
  Measures largest;
  std::vector<RingShape> rings;
};

std::shared_ptr<const Session::Program> Session::program_for(const Function& function,
                                                             SessionOptions options) {
  require(options.most_rows > 0, "max_batch_size must be positive, got {}", options.most_rows);
  require(!options.stream || options.most_steps > 0, "max_steps must be positive, got {}",
          options.most_steps);
  const Compilation compilation{.is_inlined = options.stream.has_value(),
                                .freezes_variables = !options.updatable_weights,
                                .empties_variables = options.empties_variables,
                                .results_outlast_states = true,
                                .keeps_added_losses = false,
                                .threads = options.threads};
  Program program{std::move(options)};
  if (program.options.stream) {
    Streamed pieces = streamed(function, program.options.input_names, *program.options.stream);
    program.plan = compile(pieces.function, compilation);
    program.state_variables = std::move(pieces.initial_states);
    program.has_steps = std::move(pieces.has_steps);
    program.step_axes = std::move(pieces.step_axes);
  } else {
    program.plan = compile(function, compilation);
    program.state_variables = state_variables(program.plan->graph);
    program.has_steps.resize(function.parameters.size());
    program.step_axes.resize(function.results.size());
  }
  return std::make_shared<const Program>(std::move(program));
}

Session::Session(const Function& function, SessionOptions options)
    : program_(program_for(function, std::move(options))),
      executor_(program_->plan, program_->options.threads) {
  for (const Tensor& parameter : function.parameters) {
    Dims shape = dims_of(parameter);
    const bool has_rows = shape.rank() > 0 && shape[0] < 0;
    const bool has_steps = program_->has_steps[inputs_.size()];
    if (has_rows) shape[0] = program_->options.most_rows;
    if (has_steps) shape[1] = program_->options.most_steps;
    inputs_.push_back({shape,
                       Array::zeros(shape.known() ? shape.to_shape() : Shape{0}, parameter.dtype()),
                       has_rows, has_steps});
  }
  for (const Tensor& variable : program_->state_variables)
    states_.push_back(weight_of(variable).value);
  own_buffers();
  make_room(lay_out_stream());
  set_random_seed(program_->options.seed);
}

Session::Session(const Session& other)
    : program_(other.program_),
      inputs_(other.inputs_),
      states_(other.states_),
      executor_(program_->plan, program_->options.threads) {
  own_buffers();
  bind(other.weights_);
  make_room(other.layout_);
  if (stream_ && other.stream_) stream_->copy_from(*other.stream_);
  set_random_seed(other.seed_for_copy());
}

bool Session::take_values_of(const Session& other) {
  if (layout_ != other.layout_ || !stream_ || !other.stream_) return false;
  for (std::size_t i = 0; i < inputs_.size(); ++i)
    copy_values(inputs_[i].buffer, other.inputs_[i].buffer);
  for (std::size_t i = 0; i < states_.size(); ++i) copy_values(states_[i], other.states_[i]);
  stream_->copy_from(*other.stream_);
  bind(other.weights_);
  set_random_seed(other.seed_for_copy());
  return true;
}

void Session::set_random_seed(std::uint64_t seed) {
  random_key_ = mix(seed, 0);
  runs_ = 0;
  copies_ = 0;
}

std::uint64_t Session::seed_for_copy() const { return mix(~random_key_, copies_++); }

void Session::own_buffers() {
  for (Input& input : inputs_) input.buffer = input.buffer.copy();
  for (std::size_t i = 0; i < states_.size(); ++i) {
    states_[i] = states_[i].copy();
    if (options().stream) {
      executor_.set_input(inputs_.size() + i, states_[i].data(), Dims(states_[i].shape()));
    } else {
      executor_.rebind(program_->state_variables[i], states_[i].mutable_data());
    }
  }
  if (!options().stream) executor_.reserve(rows_to_reserve());
}

Index Session::rows_to_reserve() const {
  Index rows = options().most_rows;
  if (std::ranges::any_of(inputs_, &Input::has_rows)) return rows;
  // The rows of a fixed batch may still be routed.
  for (const Input& input : inputs_) {
    if (input.shape.rank() > 0) rows = std::max(rows, input.shape[0]);
  }
  return rows;
}

std::shared_ptr<const Session::StreamLayout> Session::lay_out_stream() const {
  std::vector<Dims> shapes;
  for (const Input& input : inputs_) shapes.push_back(input.shape);
  if (!options().stream || !std::ranges::all_of(shapes, &Dims::known)) return nullptr;
  for (const Array& state : states_) shapes.emplace_back(state.shape());
  const Function& graph = program_->plan->graph;
  Measures largest(graph, shapes);
  auto rings = ring_shapes(graph, [&](const Tensor& tensor) { return largest.of(tensor); });
  return std::make_shared<const StreamLayout>(StreamLayout{std::move(largest), std::move(rings)});
}

// Takes all the memory that any run of a stream will need.
void Session::make_room(std::shared_ptr<const StreamLayout> layout) {
  if (layout == nullptr) return;
  executor_.reserve(rows_to_reserve(), &layout->largest);
  if (!stream_ || stream_->shapes() != layout->rings) stream_ = StreamMemory(layout->rings);
  layout_ = std::move(layout);
}

void Session::bind_weights(std::vector<Array> values) {
  bind(std::make_shared<const std::vector<Array>>(std::move(values)));
}

void Session::bind(std::shared_ptr<const std::vector<Array>> weights) {
  weights_ = std::move(weights);
  has_results_ = false;
  const auto& variables = options().updatable_weights;
  for (std::size_t i = 0; weights_ && variables && i < weights_->size(); ++i)
    executor_.rebind((*variables)[i], const_cast<void*>((*weights_)[i].data()));
}

Array& Session::input(std::size_t i) {
  require(inputs_[i].buffer.size() > 0 || inputs_[i].shape.known(),
          "input \"{}\" has shape {}: call resize_input first", options().input_names[i],
          inputs_[i].shape);
  return inputs_[i].buffer;
}

void Session::resize_input(std::size_t i, const Shape& shape) {
  const Type& declared = type_of(program_->plan->graph.parameters[i]);
  require(shape.known() && compatible(Dims(shape), declared.shape),
          "input \"{}\" needs shape {} with every size given, but got {}", options().input_names[i],
          declared.shape, shape);
  const Input before = std::exchange(inputs_[i], {Dims(shape), Array::zeros(shape, declared.dtype),
                                                  inputs_[i].has_rows, inputs_[i].has_steps});
  has_results_ = false;
  try {
    make_room(lay_out_stream());
  } catch (...) {
    inputs_[i] = before;
    throw;
  }
}

// The step holds the key too, for the ops that have a seed of their own.
void Session::run(Index rows, Index steps) { run(rows, steps, random_key_, random_key_ + runs_++); }

void Session::run(Index rows, Index steps, std::uint64_t seed, std::uint64_t draw_step) {
  has_results_ = false;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const void* data = input(i).data();
    Dims shape = inputs_[i].shape;
    if (inputs_[i].has_rows) {
      require(rows >= 0 && rows <= shape[0], "cannot run {} rows: input \"{}\" has room for {}",
              rows, options().input_names[i], shape[0]);
      shape[0] = rows;
    }
    if (inputs_[i].has_steps) {
      require(steps >= 0 && steps <= shape[1], "cannot run {} steps: max_steps is {}", steps,
              shape[1]);
      shape[1] = steps;
    }
    executor_.set_input(i, data, shape);
  }
  RunOptions run{.seed = seed, .step = draw_step, .rows = rows};
  if (stream_) {
    run.stream = &*stream_;
    stream_->begin_run();
    executor_.run(run);
    stream_->commit();
  } else if (states_.empty()) {
    executor_.run(run);
  } else {
    apply_updates(executor_.run_with_effects(run), false);
  }
  has_results_ = true;
}

const Value& Session::result(std::size_t i) const {
  require(has_results_, "there are no outputs until a run succeeds");
  return executor_.result(i);
}

void Session::reset_states() {
  for (Array& state : states_)
    zero_bytes(state.mutable_data(), state.size() * bytes_of(state.dtype()));
  if (stream_) stream_->reset();
}

void Session::restart_stream() {
  for (std::size_t i = 0; i < states_.size(); ++i)
    copy_values(states_[i], weight_of(program_->state_variables[i]).value);
  if (stream_) stream_->reset();
}

}  // namespace switchyard::detail
