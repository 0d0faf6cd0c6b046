#include "runtime/preparing.hpp"

#include <map>
#include <unordered_map>

#include "core/weight_memory.hpp"
#include "graph/edit.hpp"
#include "graph/leaves.hpp"

namespace switchyard::detail {
namespace {

// Folding gives each call of a shared layer its own copy of the same values.
struct SameConstant {
  std::size_t operator()(const Tensor& constant) const {
    constexpr std::size_t telling_bytes = 1024;
    const std::hash<std::string_view> hash;
    return hash(layer_of(constant)) ^ hash(bytes_in(constant).substr(0, telling_bytes));
  }
  bool operator()(const Tensor& a, const Tensor& b) const {
    return a.is(b) || (layer_of(a) == layer_of(b) && a.dtype() == b.dtype() &&
                       dims_of(a) == dims_of(b) && bytes_in(a) == bytes_in(b));
  }

  static std::string_view layer_of(const Tensor& constant) {
    const auto& origin = node_of(constant).origin;
    return origin ? *origin : std::string_view();
  }
  static std::string_view bytes_in(const Tensor& constant) {
    return detail::bytes_in(*node_of(constant).known);
  }
};

class Preparer {
 public:
  Preparer(Plan& plan, const OwnConstants& own)
      : plan_(plan), own_(plan.slots.size()), readers_(plan.slots.size()) {
    for (const std::shared_ptr<Node>& node : own) {
      if (const int slot = plan.slot_of(node->output()); slot >= 0) own_[slot] = node.get();
    }
    for (const int slot : plan.operands) ++readers_[slot];
    add_routine(plan.main);
    for (Nest& nest : plan.nests) {
      for (Routine& body : nest.bodies) add_routine(body);
    }
  }

  void run() {
    // What stays is copied first, since a preparation may keep its address.
    std::vector<int> certain_readers = readers_;
    for (const Step* step : steps_) {
      for (const int slot : prepared_inputs(*step)) --certain_readers[slot];
    }
    copy_those_with(certain_readers);
    for (Step* step : steps_) prepare(*step);
    copy_those_with(readers_);
  }

 private:
  void add_routine(Routine& routine) {
    for (const int slot : routine.results) ++readers_[slot];
    for (Step& step : routine.steps) {
      if (plan_.options.tuned && step.op->prepare != nullptr) steps_.push_back(&step);
    }
  }

  std::vector<int> prepared_inputs(const Step& step) const {
    std::vector<int> slots;
    unsigned bits = step.op->prepared_inputs;
    for (const int slot : step.inputs.of(plan_.operands)) {
      if ((bits & 1U) != 0) slots.push_back(slot);
      bits >>= 1U;
    }
    return slots;
  }

  void prepare(Step& step) {
    const std::vector<int> inputs = prepared_inputs(step);
    std::vector<const Step*>& earlier = done_[inputs];
    const auto twin = std::ranges::find_if(earlier, [&](const Step* other) {
      return other->op == step.op && step.op->prepares_alike(*other->node, *step.node);
    });
    if (twin != earlier.end()) {
      step.prepared = (*twin)->prepared;
    } else if (auto prepared = step.op->prepare(*step.node)) {
      step.prepared = plan_.prepared.emplace_back(std::move(prepared)).get();
      for (const int slot : inputs)
        plan_.prepared_bytes +=
            plan_.slots[slot]->shape.size() * bytes_of(plan_.slots[slot]->dtype);
      if (step.op->prepares_alike != nullptr) earlier.push_back(&step);
    } else {
      return;
    }
    for (const int slot : inputs) {
      if (--readers_[slot] == 0 && own_[slot] != nullptr) own_[slot]->known.reset();
    }
  }

  void copy_those_with(const std::vector<int>& readers) {
    for (std::size_t slot = 0; slot < own_.size(); ++slot) {
      if (own_[slot] == nullptr || readers[slot] == 0) continue;
      auto& values = std::exchange(own_[slot], nullptr)->known;
      values = std::make_shared<const Array>(weight_copy(*values));
    }
  }

  Plan& plan_;
  std::vector<Node*> own_;    // For each slot, until it is copied.
  std::vector<int> readers_;  // For each slot.
  std::vector<Step*> steps_;
  std::map<std::vector<int>, std::vector<const Step*>> done_;  // By their prepared inputs.
};

}  // namespace

OwnConstants take_constants(Function& graph) {
  OwnConstants own;
  std::unordered_map<Tensor, Tensor, SameConstant, SameConstant> replacements;
  graph = edited_throughout(Ordering(graph), [&](const Node& node, const Tensors& /*inputs*/) {
    if (!node.is(constant_op) || !node.known) return Tensors();
    Tensor& replacement = replacements[node.output()];
    if (!replacement.defined()) replacement = own.emplace_back(copy_node(node, {}))->output();
    return Tensors{replacement};
  });
  return own;
}

void prepare_steps(Plan& plan, const OwnConstants& own) { Preparer(plan, own).run(); }

}  // namespace switchyard::detail
