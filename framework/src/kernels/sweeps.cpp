// Joins a formula's instructions into as few sweeps over a tile as it can.
#include "kernels/formula.hpp"

namespace switchyard::detail {
namespace {

// The parts of a Surround, in the order that they apply.
enum class Part : std::uint8_t {
  none,
  inner_scale,
  inner_shift,
  function,
  low,
  high,
  outer_scale,
  outer_shift,
  factor
};

int operand_count(Math math) { return math < Math::add ? 1 : math < Math::where ? 2 : 3; }

class Joiner {
 public:
  explicit Joiner(const Formula& formula)
      : formula_(formula),
        first_result_(formula.inputs + static_cast<int>(formula.literals.size())) {
    for (int i = 0; i < std::ssize(formula.instructions); ++i) {
      const auto& [math, operands] = formula.instructions[i];
      for (const int term : std::span(operands).first(operand_count(math))) {
        ++reads_[term];
        reader_[term] = i;
      }
    }
  }

  std::vector<Formula::Sweep> run() {
    std::vector<Formula::Sweep> sweeps;
    for (int i = 0; i < std::ssize(formula_.instructions); ++i) {
      if (!is_joined_[i]) sweeps.push_back(sweep_from(i));
    }
    std::ranges::sort(sweeps, {}, &Formula::Sweep::result);
    return sweeps;
  }

 private:
  std::optional<float> literal(int term) const {
    if (term < formula_.inputs || term >= first_result_) return {};
    const float value = formula_.literals[term - formula_.inputs].copies[0];
    return std::isnan(value) ? std::nullopt : std::optional(value);
  }

  Formula::Sweep sweep_from(int first) {
    const Formula::Instruction& own = formula_.instructions[first];
    const std::uint8_t x = own.operands[own.math >= Math::add && literal(own.operands[0]) ? 1 : 0];
    Formula::Sweep joined{{Math::copy, {x, x}}, Surround{}};
    Part last = Part::none;
    int count = 0;
    for (int i = first, term = x; !is_joined_[i] && take(i, term, last, joined);
         i = reader_[term]) {
      is_joined_[i] = true;
      joined.result = i;
      term = first_result_ + i;
      ++count;
      if (reads_[term] != 1) break;
    }
    return count > 1 ? joined : Formula::Sweep{own, {}, first};
  }

  // Makes an instruction that reads `term` a later part of `sweep`, if it can be one.
  bool take(int instruction, int term, Part& last, Formula::Sweep& sweep) const {
    const auto& [math, operands] = formula_.instructions[instruction];
    const std::uint8_t other = operands[operands[0] == term ? 1 : 0];
    const std::optional<float> number = math >= Math::add ? literal(other) : std::nullopt;
    Surround& surround = *sweep.surround;
    const auto fill = [&](Part part, auto& place, auto value) {
      if (part <= last) return false;
      last = part;
      place = value;
      return true;
    };
    const auto shift = [&](float by) {
      return fill(Part::inner_shift, surround.inner_shift, by) ||
             fill(Part::outer_shift, surround.outer_shift, by);
    };
    switch (math) {
      case Math::multiply:
        if (number && (fill(Part::inner_scale, surround.inner_scale, *number) ||
                       fill(Part::outer_scale, surround.outer_scale, *number))) {
          return true;
        }
        surround.has_factor = true;
        return fill(Part::factor, sweep.instruction.operands[1], other);
      case Math::add: return number && shift(*number);
      case Math::subtract: return number && operands[0] == term && shift(-*number);
      case Math::relu: return fill(Part::low, surround.low, 0.F);
      case Math::maximum: return number && fill(Part::low, surround.low, *number);
      case Math::minimum: return number && fill(Part::high, surround.high, *number);
      default: return can_be_surrounded(math) && fill(Part::function, sweep.instruction.math, math);
    }
  }

  const Formula& formula_;
  int first_result_;
  std::array<int, Formula::most_terms> reads_{}, reader_{};
  std::array<bool, Formula::most_terms> is_joined_{};  // For each instruction.
};

}  // namespace

std::pair<std::vector<Formula::Sweep>, int> Formula::planned_sweeps() const {
  std::vector<Sweep> planned = Joiner(*this).run();
  std::array<std::size_t, most_terms> last_reads{};
  for (std::size_t i = 0; i < planned.size(); ++i) {
    const auto& [math, operands] = planned[i].instruction;
    for (const int term : std::span(operands).first(planned[i].surround ? 2 : operand_count(math)))
      last_reads[term] = i;
  }
  std::vector<std::size_t> busy_until;
  for (std::size_t i = 0; i < planned.size(); ++i) {
    auto buffer = std::ranges::find_if(busy_until, [&](std::size_t last) { return last <= i; });
    if (buffer == busy_until.end()) buffer = busy_until.insert(buffer, 0);
    *buffer = last_reads[inputs + literals.size() + planned[i].result];
    planned[i].buffer = static_cast<int>(buffer - busy_until.begin());
  }
  return {std::move(planned), static_cast<int>(busy_until.size())};
}

}  // namespace switchyard::detail
