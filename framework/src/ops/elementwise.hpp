#pragma once
// What element-wise ops share, and several of them as one op.

#include <optional>

#include "graph/ordering.hpp"
#include "kernels/formula.hpp"

namespace switchyard::detail {

// Whether this is an element-wise op, or several, on dtypes that a Formula takes.
bool runs_as_formula(const Node& node);
// For such an op.
Formula formula_of(const OpDef& op, const Attributes& attributes);
// The tuned kernel of every op that has a Math. False if it leaves the dtypes to another.
bool run_as_formula(Kernel& k);

// The gradient of an element-wise op's input, given `gradient`, which has the output's shape.
Tensor unbroadcast(const Backward& b, int input, const Tensor& gradient);

// Whether a formula holds this tensor itself, and needs no input for it.
bool is_literal(const Tensor& x);

// Collects element-wise ops, inputs first, into one that gives the result of the last.
class Chain {
 public:
  explicit Chain(int inputs) : inputs_(inputs) {}

  // An operand: one of the inputs, a literal, or the result of an earlier op.
  struct Term {
    enum class Kind : std::uint8_t { input, literal, result } kind;
    int number;
  };
  Term add_literal(const Tensor& literal);
  Term add_op(const Node& node, std::span<const Term> operands);
  Tensor applied_to(Tensors inputs) const;

 private:
  struct Link {
    const OpDef* op;
    Attributes attributes;
    std::vector<Term> operands;
  };

  int inputs_;
  std::vector<float> literals_;
  std::vector<Link> links_;
  DType dtype_ = float32;
};

// Whether this is a function of one float32 input that never falls as that rises.
bool never_falls(const Node& node);

}  // namespace switchyard::detail
