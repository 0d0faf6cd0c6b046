#include "ops/elementwise.hpp"

#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "kernels/kernel.hpp"
#include "ops/internal.hpp"
#include "ops/registry.hpp"

namespace switchyard::detail {
namespace {

struct ChainSpec {
  int inputs = 0;
  std::vector<Formula::Literal> literals{};
  std::vector<Formula::Instruction> instructions{};
  std::vector<std::pair<const OpDef*, Attributes>> ops{};  // What each instruction stands for.
  std::vector<Formula::Sweep> sweeps{};
  int buffers = 0;
  DType dtype = float32;

  int first_result() const { return inputs + static_cast<int>(literals.size()); }
  std::span<const std::uint8_t> operands(std::size_t i) const {
    return std::span(instructions[i].operands).first(ops[i].first->min_inputs);
  }
};

bool suits_formula(Math math, const auto& input_dtypes, DType output) {
  const auto is_read = [](DType dtype) { return dtype == float32 || size_of(dtype) == 1; };
  // A cast to bool is no copy.
  return math != Math::none && std::ranges::all_of(input_dtypes, is_read) &&
         (output == float32 || (output == boolean && math != Math::copy));
}

Tensors link_operands(const ChainSpec& spec, std::size_t i, const Tensors& terms) {
  Tensors operands;
  for (const int term : spec.operands(i)) operands.push_back(terms[term]);
  return operands;
}

Tensors terms_of(const ChainSpec& spec, Tensors terms) {
  for (const Formula::Literal& literal : spec.literals)
    terms.push_back(scalar(literal.copies[0], float32));
  for (std::size_t i = 0; i < spec.ops.size(); ++i)
    terms.push_back(apply(*spec.ops[i].first, link_operands(spec, i, terms), spec.ops[i].second));
  return terms;
}

// The inner terms are computed again, in the same pass as the gradient, and so never stored.
Tensors chain_gradient(const Backward& b) {
  const auto& spec = b.attributes<ChainSpec>();
  Tensors terms = terms_of(spec, b.inputs);
  terms.back() = b.y();
  std::vector<bool> is_active = b.needed;
  is_active.resize(spec.first_result());
  for (std::size_t i = 0; i < spec.ops.size(); ++i) {
    const bool depends = std::ranges::any_of(spec.operands(i), [&](int t) { return is_active[t]; });
    is_active.push_back(depends && is_real(terms[is_active.size()].dtype()));
  }
  Tensors gradients(terms.size());
  gradients.back() = b.dy();
  for (std::size_t i = spec.ops.size(); i-- > 0;) {
    const std::size_t result = spec.first_result() + i;
    if (!gradients[result].defined()) continue;
    std::vector<bool> needed;
    for (const int term : spec.operands(i)) needed.push_back(is_active[term]);
    const auto& [op, attributes] = spec.ops[i];
    const Tensors parts = op->gradient({*op,
                                        attributes,
                                        link_operands(spec, i, terms),
                                        {terms[result]},
                                        {gradients[result]},
                                        needed,
                                        true});
    for (std::size_t k = 0; k < parts.size(); ++k) {
      Tensor& total = gradients[spec.operands(i)[k]];
      if (needed[k] && parts[k].defined()) total = total.defined() ? total + parts[k] : parts[k];
    }
  }
  gradients.resize(b.inputs.size());
  for (int i = 0; i < spec.inputs; ++i) {
    if (gradients[i].defined()) gradients[i] = unbroadcast(b, i, gradients[i]);
  }
  return gradients;
}

constinit const OpDef chain_op{
    .name = "elementwise",
    .max_inputs = Formula::most_inputs,
    .flags = works_in_place | is_internal,
    .infer =
        [](Inference& in) {
          in.outputs[0].dtype = in.attributes<ChainSpec>().dtype;
          Dims shape = in.shape(0);
          for (int i = 1; i < in.count(); ++i) shape = broadcast(shape, in.shape(i));
          in.outputs[0].shape = shape;
        },
    .kernel =
        [](Kernel& k) {
          BoundFormula(formula_of(k.op(), k.settings()), k.inputs(), k.out(0)).run(k.threads());
        },
    .gradient = chain_gradient,
    .row_wise = row_wise_if_broadcast,
    .decompose =
        [](const Tensors& inputs, const Attributes& attributes) {
          return Tensors{terms_of(attributes.as<ChainSpec>(), inputs).back()};
        }};

// For each Math, the instruction that applies it to the inputs in their order.
constexpr auto lone_sweeps = [] {
  std::array<Formula::Sweep, static_cast<int>(Math::where) + 1> table{};
  for (std::size_t i = 0; i < table.size(); ++i) {
    table[i].instruction.math = static_cast<Math>(i);
    if (table[i].instruction.math >= Math::add) table[i].instruction.operands[1] = 1;
  }
  table.back().instruction.operands[2] = 2;
  return table;
}();

}  // namespace

bool runs_as_formula(const Node& node) {
  if (node.op->math == Math::none) return node.is(chain_op);
  std::array<DType, 3> dtypes{float32, float32, float32};
  std::ranges::transform(node.inputs, dtypes.begin(), &Tensor::dtype);
  return suits_formula(node.op->math, dtypes, node.types[0].dtype);
}

Formula formula_of(const OpDef& op, const Attributes& attributes) {
  if (&op != &chain_op) {
    const Formula::Sweep& sweep = lone_sweeps[static_cast<int>(op.math)];
    return {op.min_inputs, {}, {&sweep.instruction, 1}, {&sweep, 1}};
  }
  const auto& spec = attributes.as<ChainSpec>();
  return {spec.inputs, spec.literals, spec.instructions, spec.sweeps, spec.buffers};
}

bool run_as_formula(Kernel& k) {
  std::array<DType, 3> dtypes{float32, float32, float32};
  std::ranges::transform(k.inputs(), dtypes.begin(), &Value::dtype);
  if (!k.tuned() || !suits_formula(k.op().math, dtypes, k.out(0).dtype)) return false;
  BoundFormula(formula_of(k.op(), k.settings()), k.inputs(), k.out(0)).run(k.threads());
  return true;
}

Tensor unbroadcast(const Backward& b, int input, const Tensor& gradient) {
  const Dims& own = dims_of(b.inputs[input]);
  const auto leaves_shape = [&](const Tensor& other) {
    return other.is(b.inputs[input]) || never_widens(dims_of(other), own);
  };
  if (b.keeps_broadcasts || std::ranges::all_of(b.inputs, leaves_shape)) return gradient;
  return sum_like(gradient, b.inputs[input]);
}

bool is_literal(const Tensor& x) {
  const Node& node = node_of(x);
  return node.is(constant_op) && node.known && x.dtype() == float32 && dims_of(x).rank() == 0;
}

Chain::Term Chain::add_literal(const Tensor& literal) {
  literals_.push_back(node_of(literal).known->values<float>()[0]);
  return {Term::Kind::literal, static_cast<int>(literals_.size()) - 1};
}

Chain::Term Chain::add_op(const Node& node, std::span<const Term> operands) {
  links_.push_back({node.op, node.attributes, {operands.begin(), operands.end()}});
  dtype_ = node.types[0].dtype;
  return {Term::Kind::result, static_cast<int>(links_.size()) - 1};
}

Tensor Chain::applied_to(Tensors inputs) const {
  ChainSpec spec{.inputs = inputs_, .dtype = dtype_};
  for (const float value : literals_) spec.literals.emplace_back().copies.fill(value);
  const std::array firsts{0, inputs_, spec.first_result()};
  for (const Link& link : links_) {
    Formula::Instruction instruction{link.op->math, {}};
    std::ranges::transform(link.operands, instruction.operands.begin(), [&](const Term& term) {
      return static_cast<std::uint8_t>(firsts[static_cast<int>(term.kind)] + term.number);
    });
    spec.instructions.push_back(instruction);
    spec.ops.emplace_back(link.op, link.attributes);
  }
  std::tie(spec.sweeps, spec.buffers) =
      Formula{inputs_, spec.literals, spec.instructions}.planned_sweeps();
  return apply(chain_op, std::move(inputs), std::move(spec));
}

bool never_falls(const Node& node) {
  if (!runs_as_formula(node) || node.inputs.size() != 1 || node.inputs[0].dtype() != float32)
    return false;
  const Formula formula = formula_of(*node.op, node.attributes);
  const auto literal = [&](int term) -> std::optional<float> {
    if (term < 1 || term > std::ssize(formula.literals)) return {};
    return formula.literals[term - 1].copies[0];
  };
  const auto is_finite = [](const Formula::Literal& x) { return std::isfinite(x.copies[0]); };
  const auto keeps_order = [&](const Formula::Instruction& step) {
    const auto [a, b, c] = step.operands;
    switch (step.math) {
      case Math::relu:
      case Math::tanh:
      case Math::sigmoid:
      case Math::softplus:
      case Math::exp:
      case Math::expm1:
      case Math::add:
      case Math::maximum:
      case Math::minimum: return true;
      case Math::multiply: return literal(a).value_or(0) > 0 || literal(b).value_or(0) > 0;
      default: return false;
    }
  };
  return std::ranges::all_of(formula.literals, is_finite) &&
         std::ranges::all_of(formula.instructions, keeps_order);
}

OpList elementwise_ops() { return {&chain_op}; }

}  // namespace switchyard::detail
