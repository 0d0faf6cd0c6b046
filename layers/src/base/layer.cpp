#include <cxxabi.h>

#include <cstdlib>
#include <ios>
#include <map>
#include <mutex>

#include "base/builtin.hpp"
#include "graph/leaves.hpp"
#include "graph/variable.hpp"
#include "ops/effects.hpp"
#include "ops/promotion.hpp"
#include "weights/projection.hpp"

namespace switchyard {
namespace detail {
namespace {

std::string class_name_of(const LayerImpl& impl) {
  if (const auto* builtin = dynamic_cast<const BuiltinLayer*>(&impl)) return builtin->class_name();
  const std::unique_ptr<char, decltype(&std::free)> full(
      abi::__cxa_demangle(typeid(impl).name(), nullptr, nullptr, nullptr), std::free);
  std::string name = full ? full.get() : "Layer";
  name = name.substr(0, name.find('<'));
  return name.substr(name.find_last_of(':') + 1);
}

}  // namespace

Variable LayerState::add_weight(const WeightOptions& options, const std::function<Array()>& draw) {
  require(options.shape.known(), "weight \"{}\" needs a fixed shape, got {}", options.name,
          options.shape);
  const auto source = weight_source.lock();
  Variable variable =
      make_variable({options.dtype, Dims(options.shape)}, source ? (*source)(options) : draw(),
                    {.trainable = options.trainable && trainable,
                     .name = name.empty() ? options.name : name + "/" + options.name});
  Weight& weight = weight_of(variable);
  set_regularizer(weight, options.shape.rank(), options.regularizer);
  weight.constraint = projection_for(options.constraint, options.shape);
  weights.push_back(variable);
  initializers.emplace_back(variable, options.initializer);
  if (options.trainable) learned.push_back(variable);
  return variable;
}

void LayerState::add_child(const Layer& layer, std::string slot) {
  if (known_children.insert(&LayerAccess::impl(layer)).second)
    children.push_back({std::move(slot), layer});
}

void LayerState::adopt(const Layer& layer) {
  const bool is_new = !known_children.contains(&LayerAccess::impl(layer));
  add_child(layer);
  if (is_new && !trainable) layer.set_trainable(false);
}

LayerImpl& LayerAccess::impl(const Layer& layer) {
  require(layer.defined(), "this Layer is undefined: nothing was assigned to it");
  return *layer.impl_;
}

std::string describe(const Layer& layer) {
  return fmt::format("{} \"{}\"", state_of(layer).class_name, layer.name());
}

std::string unique_name(const std::string& stem) {
  static std::mutex mutex;
  static auto& counts = *new std::map<std::string, Index>();  // Outlives the host's static objects.
  const std::scoped_lock lock(mutex);
  const Index number = counts[stem]++;
  return number == 0 ? stem : fmt::format("{}_{}", stem, number);
}

void visit_layers(const Layer& layer, const std::function<void(const Layer&)>& visit) {
  std::unordered_set<const LayerImpl*> seen;
  std::vector<Layer> pending{layer};
  while (!pending.empty()) {
    const Layer next = std::move(pending.back());
    pending.pop_back();
    if (!seen.insert(&LayerAccess::impl(next)).second) continue;
    visit(next);
    const auto& children = state_of(next).children;
    for (auto child = children.rbegin(); child != children.rend(); ++child)
      pending.push_back(child->layer);
  }
}

}  // namespace detail

using namespace detail;

LayerImpl::LayerImpl(LayerOptions options) : state_(std::make_unique<LayerState>()) {
  // Models write to std::clog and std::cout, which a static initializer may not have yet.
  static const std::ios_base::Init standard_streams;
  state_->name = std::move(options.name);
  state_->trainable = options.trainable;
}

LayerImpl::~LayerImpl() = default;

void LayerImpl::build(const std::vector<Shape>& /*shapes*/) {}

Variable LayerImpl::add_weight(const WeightOptions& options) {
  return state_->add_weight(options,
                            [&] { return options.initializer(options.shape, options.dtype); });
}

void LayerImpl::add_loss(const Tensor& loss) { state_->added_losses.push_back(loss); }

Tensor LayerImpl::mask_of(const Tensor& input) { return detail::mask_of(input); }

Tensor LayerImpl::with_mask(const Tensor& output, const Tensor& mask) {
  return detail::with_mask(output, mask.defined() ? cast_to(mask, boolean) : mask);
}

Tensor LayerImpl::with_update(const Tensor& output, const Variable& statistic, const Tensor& value,
                              double momentum) {
  return detail::with_update(output, statistic, value, momentum, UpdateKind::statistic);
}

Tensor LayerImpl::with_state(const Tensor& output, const Variable& state, const Tensor& value) {
  return detail::with_update(output, state, value, 0, UpdateKind::state);
}

Layer::Layer(std::shared_ptr<LayerImpl> impl) : impl_(std::move(impl)) {
  LayerState& state = state_of(*this);
  if (state.class_name.empty()) state.class_name = class_name_of(*impl_);
  if (state.name.empty()) state.name = unique_name(snake_case(state.class_name));
}

const std::string& Layer::name() const { return state_of(*this).name; }

bool Layer::trainable() const { return state_of(*this).trainable; }

void Layer::set_trainable(bool trainable) const {
  visit_layers(*this, [&](const Layer& layer) {
    state_of(layer).trainable = trainable;
    for (const Variable& weight : state_of(layer).learned) weight.set_trainable(trainable);
  });
  ++trainable_version();
}

std::vector<Variable> Layer::weights() const {
  std::vector<Variable> weights;
  TensorNumbers seen;
  visit_layers(*this, [&](const Layer& layer) {
    for (const Variable& weight : state_of(layer).weights) {
      if (seen.add(&node_of(weight), 0, 0)) weights.push_back(weight);
    }
  });
  return weights;
}

std::vector<Variable> Layer::trainable_weights() const {
  std::vector<Variable> all = weights();
  std::erase_if(all, [](const Variable& weight) { return !weight.trainable(); });
  return all;
}

std::int64_t Layer::count_params() const {
  Index count = 0;
  for (const Variable& weight : weights()) count += dims_of(weight).size();
  return count;
}

std::vector<Array> Layer::get_weights() const {
  std::vector<Array> values;
  for (const Variable& weight : weights()) values.push_back(weight.value());
  return values;
}

void Layer::set_weights(const std::vector<Array>& values) const {
  const std::vector<Variable> own = weights();
  require(values.size() == own.size(), "{} has {} weights, but was given {}", describe(*this),
          own.size(), values.size());
  for (std::size_t i = 0; i < own.size(); ++i) {
    require(Dims(values[i].shape()) == dims_of(own[i]),
            "weight \"{}\" has shape {}, but was given {}", own[i].name(), dims_of(own[i]),
            values[i].shape());
    check_exact(values[i].data(), values[i].dtype(), own[i].dtype(), values[i].size());
  }
  for (std::size_t i = 0; i < own.size(); ++i) own[i].assign(values[i]);
}

}  // namespace switchyard
