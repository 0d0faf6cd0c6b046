#include "graph/leaves.hpp"
#include "ops/elementwise.hpp"
#include "ops/images.hpp"
#include "passes/optimizing.hpp"

namespace switchyard::detail {
namespace {

// Element-wise nodes whose results only each other read, but for that of the last. Every one of
// them leads to that result, so they are absent together.
struct Group {
  std::size_t last;         // A position.
  std::vector<int> inputs;  // The numbers of the tensors that come from outside, in their order.
  int terms = 0;            // Results and literals.
  int size = 0;
};

// A group while its nodes pass by.
struct OpenChain {
  Chain chain;
  Tensors inputs;
  std::shared_ptr<const std::string> origin{};
};

class Chainer {
 public:
  explicit Chainer(const Ordering& ordering)
      : ordering_(ordering), uses_(ordering.count_uses()), group_of_(ordering.size(), none) {
    std::vector<int> readers(ordering.tensor_count(), none);
    for (const int result : ordering.results()) readers[result] = several;
    for (std::size_t i = ordering.size(); i-- > 0;) {
      const Node& node = *ordering.nodes()[i];
      if (node.op->math != Math::none && runs_as_formula(node))
        group_of_[i] = place(i, readers[ordering.first_output(i)]);
      const int reader = group_of_[i] == none ? several : group_of_[i];
      for (const int input : ordering.inputs(i))
        readers[input] = readers[input] == none || readers[input] == reader ? reader : several;
    }
  }

  Tensors operator()(const Node& node, const Tensors& inputs) {
    const std::size_t position = next_++;
    const int number = group_of_[position];
    if (number == none || groups_[number].terms == 1) return pooled_first(position, inputs);
    const Group& group = groups_[number];
    const int count = static_cast<int>(group.inputs.size());
    OpenChain& open = open_.try_emplace(number, Chain(count), Tensors(count)).first->second;
    add(position, inputs, group, open);
    // Nothing but the chain reads an inner result, so any tensor can stand for it.
    if (position != group.last) return node.outputs();
    const OriginScope scope(open.origin);
    Tensors outputs{open.chain.applied_to(std::move(open.inputs))};
    open_.erase(number);
    return outputs;
  }

 private:
  static constexpr int none = -1;
  static constexpr int several = -2;

  // In the group that reads it if it fits there, and otherwise in a new one.
  int place(std::size_t position, int reader) {
    const Dims& shape = ordering_.nodes()[position]->types[0].shape;
    // A smaller term would be computed once for each element that it is broadcast to.
    if (reader >= 0 && shape == ordering_.nodes()[groups_[reader].last]->types[0].shape) {
      Group joined = with_node(groups_[reader], position);
      const Index inputs = std::ssize(joined.inputs);
      if (inputs > 0 && inputs <= Formula::most_inputs &&
          inputs + joined.terms <= Formula::most_terms) {
        groups_[reader] = std::move(joined);
        return reader;
      }
    }
    groups_.push_back(with_node({position, {}}, position));
    return static_cast<int>(groups_.size()) - 1;
  }

  Group with_node(Group group, std::size_t position) const {
    const Node& node = *ordering_.nodes()[position];
    std::erase(group.inputs, ordering_.first_output(position));
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const int input = ordering_.inputs(position)[i];
      const auto place = std::ranges::lower_bound(group.inputs, input);
      if (is_literal(node.inputs[i])) {
        ++group.terms;
      } else if (place == group.inputs.end() || *place != input) {
        group.inputs.insert(place, input);
      }
    }
    ++group.terms;
    ++group.size;
    return group;
  }

  void add(std::size_t position, const Tensors& inputs, const Group& group, OpenChain& open) {
    const Node& node = *ordering_.nodes()[position];
    std::vector<Chain::Term> operands;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const int input = ordering_.inputs(position)[i];
      const auto place = std::ranges::find(group.inputs, input) - group.inputs.begin();
      if (place < std::ssize(group.inputs)) {
        open.inputs[place] = inputs[i];
        operands.push_back({Chain::Term::Kind::input, static_cast<int>(place)});
      } else {
        operands.push_back(is_literal(node.inputs[i]) ? open.chain.add_literal(node.inputs[i])
                                                      : terms_.at(input));
      }
    }
    terms_.emplace(ordering_.first_output(position), open.chain.add_op(node, operands));
    // The chain can fail only where two shapes meet, so that layer gives it its name.
    if (!open.origin && std::ranges::count_if(node.inputs, std::not_fn(is_literal)) > 1)
      open.origin = node.origin;
  }

  // A rising function can wait until max pooling has left fewer values, and the convolution before
  // it can then pool on its way.
  Tensors pooled_first(std::size_t position, const Tensors& inputs) const {
    const Node& pooling = *ordering_.nodes()[position];
    if (inputs.size() != 1 || uses_[ordering_.inputs(position)[0]] != 1) return {};
    const Node& rising = node_of(inputs[0]);
    if (!never_falls(rising) || !is_all_that_reads_its_input(position)) return {};
    const Tensor pooled = as_pooled_convolution(pooling, rising.inputs[0]);
    if (!pooled.defined()) return {};
    const OriginScope scope(rising.origin);
    return {apply(*rising.op, {pooled}, rising.attributes)};
  }

  // Of the group that ends just before a position.
  bool is_all_that_reads_its_input(std::size_t position) const {
    const int number = position > 0 ? group_of_[position - 1] : none;
    if (number == none || ordering_.first_output(position - 1) != ordering_.inputs(position)[0])
      return false;
    const int input = groups_[number].inputs[0];
    Index reads = 0;
    for (int left = groups_[number].size; left > 0;) {
      if (group_of_[--position] != number) continue;
      reads += std::ranges::count(ordering_.inputs(position), input);
      --left;
    }
    return reads == uses_[input];
  }

  const Ordering& ordering_;
  std::vector<int> uses_;
  std::vector<int> group_of_;  // For each position.
  std::vector<Group> groups_;
  std::unordered_map<int, OpenChain> open_;
  std::unordered_map<int, Chain::Term> terms_;  // By the tensor's number.
  std::size_t next_ = 0;
};

}  // namespace

Function chain_elementwise(const Ordering& ordering) {
  Chainer chainer(ordering);
  return edited(ordering, std::ref(chainer), chain_elementwise);
}

}  // namespace switchyard::detail
