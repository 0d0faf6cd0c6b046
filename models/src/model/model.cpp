#include "core/elements.hpp"
#include "graph/leaves.hpp"
#include "model/cut.hpp"
#include "model/functional.hpp"
#include "model/sequential.hpp"
#include "ops/effects.hpp"

namespace switchyard {

using namespace detail;

namespace {

std::shared_ptr<LayerImpl> functional(const Function& graph, const LayerOptions& options) {
  return std::make_shared<FunctionalImpl>(graph.parameters, graph.results, options, next_seed());
}

}  // namespace

Model::Model(const TensorList& inputs, const TensorList& outputs, LayerOptions options)
    : Layer(functional(starting_at(inputs, outputs), options)) {
  if (!options.trainable) set_trainable(false);
}

Tensors Model::inputs() const { return impl_of(*this).graph().function.parameters; }

Tensors Model::outputs() const { return impl_of(*this).graph().outputs(); }

std::vector<std::string> Model::input_names() const { return impl_of(*this).graph().input_names; }

std::vector<std::string> Model::output_names() const { return impl_of(*this).graph().output_names; }

std::vector<Layer> Model::layers() const {
  std::vector<Layer> list;
  for (const LayerState::Child& child : state_of(*this).children) list.push_back(child.layer);
  return list;
}

Layer Model::get_layer(const std::string& name) const {
  std::vector<Layer> candidates = layers();
  visit_layers(*this, [&](const Layer& layer) { candidates.push_back(layer); });
  const auto found = std::ranges::find(candidates, name, &Layer::name);
  require(found != candidates.end(), "model \"{}\" has no layer named \"{}\"", this->name(), name);
  return *found;
}

Tensor Model::output_of(const std::string& layer) const {
  const Layer wanted = get_layer(layer);
  Tensors found;
  for (const Node* node : sorted_nodes(impl_of(*this).graph().function)) {
    const LayerCall* call = layer_call(*node);
    if (call != nullptr && call->layer.is(wanted))
      found.push_back(call->outputs.restore(node->outputs())[0]);
  }
  require(!found.empty(), "{} is inside another layer of model \"{}\", so it has no output there",
          describe(wanted), name());
  require(found.size() == 1, "model \"{}\" calls {} {} times", name(), describe(wanted),
          found.size());
  return found[0];
}

void Model::add_loss(const Tensor& loss, const std::string& name) const {
  auto* model = layer_as<FunctionalImpl>(*this);
  require(model != nullptr,
          "a Sequential takes no added loss; use Model(chain.inputs(), chain.outputs())");
  model->add_loss(loss, name);
}

void Model::blend_weights(const Model& source, double rate) const {
  require(rate >= 0 && rate <= 1, "the rate of blending must be in [0, 1], got {}", rate);
  const std::vector<Variable> own = weights(), others = source.weights();
  check_alike(own, others, describe(source));
  for (std::size_t i = 0; i < own.size(); ++i) {
    if (!is_real(own[i].dtype()) || own[i].is(others[i]) || rate == 0) continue;
    visit_real(own[i].dtype(), [&]<class T>(T) {
      const std::span<T> to = weight_of(own[i]).value.template mutable_values<T>();
      const std::span<const T> from = weight_of(others[i]).value.template values<T>();
      const T kept = static_cast<T>(1 - rate), taken = static_cast<T>(rate);
      for (std::size_t j = 0; j < to.size(); ++j)
        to[j] = rate == 1 ? from[j] : kept * to[j] + taken * from[j];
    });
  }
}

void Model::set_random_seed(std::uint64_t seed) const {
  impl_of(*this).training.draws.reseed(seed);
}

Metadata& Model::metadata() const { return impl_of(*this).metadata; }

void Model::reset_states() const {
  for (const Tensor& variable : state_variables(impl_of(*this).graph().function)) {
    as_variable(variable).assign(Array::zeros(dims_of(variable).to_shape(), variable.dtype()));
  }
}

Sequential::Sequential() : Sequential({}, {}) {}

Sequential::Sequential(std::initializer_list<Item> items, LayerOptions options)
    : Model(std::make_shared<SequentialImpl>(options, next_seed())) {
  for (const Item& item : items) add(item);
}

void Sequential::add(const Item& item) const {
  auto* impl = layer_as<SequentialImpl>(*this);
  if (impl == nullptr) fail("{} is not a Sequential", describe(*this));
  impl->add(item);
}

}  // namespace switchyard
