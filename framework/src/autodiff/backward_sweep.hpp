#pragma once

#include "graph/bodies.hpp"
#include "graph/edit.hpp"

namespace switchyard::detail {

// Nodes with bodies, each with the taped one that its gradient reads.
using Tapings = std::vector<std::pair<std::shared_ptr<const Node>, std::shared_ptr<const Node>>>;

// Puts the taped nodes in the place of the others, so that no body runs twice.
Function with_tapes(const Function& function, const Tapings& tapings);

enum class AddedLosses : bool { ignored, included };

// One walk over one function, from its results back to its parameters.
class BackwardSweep {
 public:
  // The tensors that gradients are wanted for.
  class Wanted {
   public:
    explicit Wanted(const Tensors& tensors);
    bool contains(const Tensor& tensor) const;

   private:
    TensorNumbers numbers_;
  };

  // Gradients reach the parameters marked in `active_parameters`, besides the wanted tensors.
  // `ordering` must outlive this.
  BackwardSweep(const Ordering& ordering, const Wanted& wanted, AddedLosses losses,
                const std::vector<bool>& active_parameters = {});

  // Adds to the gradient of a tensor.
  void add(const Tensor& tensor, const Tensor& gradient);
  void run();
  // Undefined if no route leads to it.
  Tensor total(const Tensor& tensor);
  const Tapings& tapings() const { return tapings_; }

 private:
  bool uses_wanted_global(const Node& node) const;
  void add(int number, const Tensor& gradient);
  Tensor total(int number);
  void through_op(std::size_t position, Tensors gradients);
  void through_bodies(std::size_t position, const Tensors& gradients);
  std::vector<bool> active_parameters(std::size_t position, const Body& body,
                                      const Ordering& ordering) const;
  BodyGradient of_body(std::size_t position, const Body& body,
                       std::vector<bool> has_gradient) const;
  BodyGradient finish_body(const Body& body, Function joint, std::vector<std::size_t> seeded);

  const Ordering& ordering_;
  const Wanted& wanted_;
  AddedLosses losses_;
  std::vector<bool> active_;    // For each tensor: whether it depends on a wanted one.
  std::vector<Tensors> terms_;  // For each tensor: the parts of its gradient.
  // Wanted constants and variables that only bodies use, with the parts of their gradients.
  TensorNumbers inner_numbers_;
  Tensors inner_globals_;
  Tapings tapings_;
};

}  // namespace switchyard::detail
