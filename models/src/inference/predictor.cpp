#include <switchyard/predictor.hpp>
#include <switchyard/settings.hpp>

#include "compiler/session.hpp"
#include "core/weight_memory.hpp"
#include "graph/leaves.hpp"
#include "model/model_impl.hpp"
#include "ops/effects.hpp"

namespace switchyard {

using namespace detail;

namespace {

std::vector<Array> copies_of(const std::vector<Variable>& weights) {
  std::vector<Array> values;
  for (const Variable& weight : weights) values.push_back(weight_copy(weight_of(weight).value));
  return values;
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

std::size_t position_of(Predictor::Port port, const std::vector<std::string>& names,
                        const char* kind) {
  const auto& [position, name] = parts_of(port);
  if (name) return position_among(kind, *name, names);
  check_position(kind, position, names);
  return position;
}

template <class Impl>
Impl& checked(const std::unique_ptr<Impl>& impl) {
  require(impl != nullptr, "this Predictor was moved from");
  return *impl;
}

}  // namespace

struct Predictor::Impl {
  Impl(const Function& function, SessionOptions options) : session(function, std::move(options)) {}

  std::size_t input_at(Port port) const {
    return position_of(port, session.options().input_names, "input");
  }
  const Value& result(Port port) const {
    return session.result(position_of(port, session.options().output_names, "output"));
  }

  Session session;
};

Predictor Model::predictor(const PredictorOptions& options) const {
  require(options.threads >= 0, "threads cannot be {}", options.threads);
  ModelImpl& model = impl_of(*this);
  const ModelGraph& graph = model.graph();
  SessionOptions settings{.input_names = graph.input_names,
                          .output_names = graph.output_names,
                          .most_rows = options.max_batch_size,
                          .threads = options.threads > 0 ? options.threads : num_threads(),
                          .most_steps = options.max_steps,
                          .seed = model.training.draws.next_predictor_seed()};
  if (options.streaming)
    settings.stream =
        stream_request(graph.input_names, options.streamed_inputs, options.max_history);
  if (options.updatable) settings.updatable_weights = weights_of(*this);
  Predictor predictor(
      std::make_unique<Predictor::Impl>(graph.without_masks(), std::move(settings)));
  if (options.updatable) predictor.update_weights(*this);
  return predictor;
}

Predictor::Predictor(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

Predictor::Predictor(const Predictor& other)
    : impl_(std::make_unique<Impl>(checked(other.impl_))) {}

Predictor& Predictor::operator=(const Predictor& other) {
  if (this == &other) return *this;
  const Impl& original = checked(other.impl_);
  if (impl_ == nullptr || !impl_->session.take_values_of(original.session))
    impl_ = std::make_unique<Impl>(original);
  return *this;
}

Predictor::Predictor(Predictor&& other) noexcept = default;
Predictor& Predictor::operator=(Predictor&& other) noexcept = default;
Predictor::~Predictor() = default;

Predictor::Buffer Predictor::input_buffer(Port port, DType dtype) {
  Impl& impl = checked(impl_);
  const std::size_t i = impl.input_at(port);
  Array& buffer = impl.session.input(i);
  require(buffer.dtype() == dtype, "input \"{}\" is {}, not {}",
          impl.session.options().input_names[i], buffer.dtype(), dtype);
  return {buffer.mutable_data(), static_cast<std::size_t>(buffer.size())};
}

void Predictor::resize_input(Port port, const Shape& shape) {
  Impl& impl = checked(impl_);
  impl.session.resize_input(impl.input_at(port), shape);
}

bool Predictor::is_streamed(Port port) const {
  const Impl& impl = checked(impl_);
  return impl.session.is_streamed(impl.input_at(port));
}

void Predictor::run(std::int64_t rows) { checked(impl_).session.run(rows, 1); }

void Predictor::run(std::int64_t rows, std::int64_t steps) {
  Impl& impl = checked(impl_);
  require(impl.session.options().stream.has_value(),
          "this Predictor takes whole sequences; make it with {{.streaming = true}} to run steps");
  impl.session.run(rows, steps);
}

Predictor::Buffer Predictor::output_buffer(Port port, DType dtype) const {
  const Value& result = checked(impl_).result(port);
  require(result.dtype == dtype, "this output is {}, not {}", result.dtype, dtype);
  return {result.data, static_cast<std::size_t>(result.size)};
}

Shape Predictor::output_shape(Port port) const {
  return checked(impl_).result(port).shape.to_shape();
}

void Predictor::set_random_seed(std::uint64_t seed) {
  checked(impl_).session.set_random_seed(seed);
}

void Predictor::update_weights(const Model& model) {
  Session& session = checked(impl_).session;
  const std::optional<std::vector<Variable>>& own = session.options().updatable_weights;
  if (!own) fail("this Predictor has folded its weights; make it with {{.updatable = true}}");
  const std::vector<Variable> given = weights_of(model);
  check_alike(*own, given, describe(model));
  session.bind_weights(copies_of(given));
}

void Predictor::reset_states() { checked(impl_).session.reset_states(); }

}  // namespace switchyard
