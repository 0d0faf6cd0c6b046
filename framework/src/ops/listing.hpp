#pragma once
// A graph as a list of ops, as every kind of file holds it. Tensors are numbered in the order that
// they are made: the parameters, then the outputs of each node. The numbers of a body's tensors are
// free again after it.

#include <functional>

#include "graph/node.hpp"

namespace switchyard::detail {

using Numbers = std::vector<std::size_t>;

// Any op that a list can name, but for leaves and calls. Null if there is none.
const OpDef* find_listed_op(std::string_view name);
SavedAttributes saved_attributes(const Node& node);

class ListWriter {
 public:
  using WriteNode = std::function<void(const Node&)>;

  void add_parameter(const Tensor& parameter) { numbers_[parameter] = count_++; }
  // Each calls `write` on the nodes in order, and gives the numbers of the results.
  Numbers write(const Function& function, const WriteNode& write);
  Numbers write_body(const Node& node, const Body& body, const WriteNode& write);

  Numbers numbers_of(const Tensors& tensors) const;
  // A switch lists only its index; a loop its limit, its variables and its sequences.
  Numbers inputs_of(const Node& node) const;

 private:
  Numbers write_with(const Function& function, Tensors own, const WriteNode& write);

  TensorMap<std::size_t> numbers_;
  std::size_t count_ = 0;
};

struct ListedBodies {
  std::vector<std::string> faults{};  // One for each body, and empty if it has none.
  std::function<Tensors(std::size_t body)> read{};
};

// Trusts nothing that it is given.
class ListReader {
 public:
  void add(const Tensors& made) { tensors_.insert(tensors_.end(), made.begin(), made.end()); }
  Tensors inputs_at(const Numbers& numbers) const;
  Tensors results_at(const Numbers& numbers) const;

  // The outputs of an op, which have yet to be added.
  Tensors make(const OpDef& op, Tensors inputs, Attributes attributes,
               const ListedBodies& bodies = {});

 private:
  Tensors make_with_bodies(const OpDef& op, const Tensors& inputs, const Attributes& attributes,
                           const ListedBodies& bodies);

  Tensors tensors_;
};

Attributes read_attributes(const OpDef& op, SavedAttributes lists);

}  // namespace switchyard::detail
