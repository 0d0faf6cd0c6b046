// einsum and tensordot, lowered to transposes and batched matrix products.
#include <cctype>
#include <numeric>
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "ops/internal.hpp"

namespace switchyard {
namespace {

using namespace detail;

// A tensor with a letter for each axis. The axes of an ellipsis are digits, counted from its end.
struct Term {
  Tensor tensor;
  std::string letters;

  int axis(char letter) const { return static_cast<int>(letters.find(letter)); }
};

bool has(const std::string& letters, char letter) {
  return letters.find(letter) != std::string::npos;
}

template <class Test>
std::string filtered(const std::string& letters, const Test& test) {
  std::string kept;
  std::ranges::copy_if(letters, std::back_inserter(kept), test);
  return kept;
}

std::string spell_out(std::string subscript, Index ellipsis_axes) {
  const std::size_t dots = subscript.find("...");
  if (dots != std::string::npos) subscript.erase(dots, 3);
  for (const char letter : subscript) {
    require((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'),
            "subscripts are letters, with at most one \"...\" each");
  }
  for (Index i = 0; dots != std::string::npos && i < ellipsis_axes; ++i)
    subscript.insert(dots, 1, static_cast<char>('0' + i));
  return subscript;
}

Tensor arranged(const Term& term, const std::string& order) {
  if (order == term.letters) return term.tensor;
  std::vector<int> axes;
  for (const char letter : order) axes.push_back(term.axis(letter));
  return ops::transpose(term.tensor, axes);
}

// Takes the diagonal of repeated letters, and sums those that nothing later needs.
Term simplified(Term term, const std::string& needed) {
  for (int i = static_cast<int>(term.letters.size()) - 1; i >= 0; --i) {
    const int first = term.axis(term.letters[i]);
    if (first < i) {
      const Dims& shape = dims_of(term.tensor);
      require(compatible(shape[first], shape[i]), "'{}' has two sizes in shape {}", term.letters[i],
              shape);
      const auto positions = [&](int axis) {
        ops::Extents along(term.letters.size(), 1);
        along[axis] = dim(term.tensor, first);
        return ops::reshape(ops::arange(along[axis]), along);
      };
      term.tensor = ops::where(positions(first) == positions(i), term.tensor, 0);
    }
    if (first < i || !has(needed, term.letters[i])) {
      term.tensor = ops::sum(term.tensor, i);
      term.letters.erase(i, 1);
    }
  }
  return term;
}

// The term as (batch..., rows, columns), each of the last two merged from any number of axes.
Tensor as_matrices(const Term& term, const std::string& batch, const std::string& rows,
                   const std::string& columns) {
  Tensor tensor = arranged(term, batch + rows + columns);
  if (rows.size() == 1 && columns.size() == 1) return tensor;
  ops::Extents shape;
  for (const char letter : batch) shape.emplace_back(dim(term.tensor, term.axis(letter)));
  for (const std::string& group : {rows, columns}) {
    Tensor size = scalar(1, int32);
    for (const char letter : group) size = size * dim(term.tensor, term.axis(letter));
    shape.emplace_back(group.size() == 1 ? dim(term.tensor, term.axis(group[0])) : size);
  }
  return ops::reshape(tensor, shape);
}

Term contracted(Term a, Term b, const std::string& needed) {
  if (has_rows(b.tensor) && !has_rows(a.tensor)) std::swap(a, b);
  a = simplified(a, needed + b.letters);
  b = simplified(b, needed + a.letters);
  const std::string shared = filtered(a.letters, [&](char c) { return has(b.letters, c); });
  const std::string batch = filtered(shared, [&](char c) { return has(needed, c); });
  const std::string summed = filtered(shared, [&](char c) { return !has(needed, c); });
  const std::string left = filtered(a.letters, [&](char c) { return !has(shared, c); });
  const std::string right = filtered(b.letters, [&](char c) { return !has(shared, c); });
  for (const char letter : summed) {
    const Index in_a = dims_of(a.tensor)[a.axis(letter)];
    const Index in_b = dims_of(b.tensor)[b.axis(letter)];
    require(compatible(in_a, in_b), "'{}' has sizes {} and {}", letter, in_a, in_b);
    if (summed.size() > 1 && (in_a < 0 || in_b < 0)) {
      // Merged axes could agree in their product alone; this reshape fails unless the sizes do.
      ops::Extents shape = extents_of(b.tensor);
      shape[b.axis(letter)] = dim(a.tensor, a.axis(letter));
      b.tensor = ops::reshape(b.tensor, shape);
    }
  }
  // Against one matrix, the leading axes need not merge, so rows stay known as such.
  const std::size_t unmerged = batch.empty() && !left.empty() ? left.size() - 1 : 0;
  Tensor product =
      ops::matmul(as_matrices(a, batch + left.substr(0, unmerged), left.substr(unmerged), summed),
                  as_matrices(b, batch, summed, right));
  if (left.size() != unmerged + 1 || right.size() != 1) {
    ops::Extents shape;
    for (int axis = 0; axis < std::ssize(batch); ++axis) shape.emplace_back(dim(product, axis));
    for (const char letter : left) shape.emplace_back(dim(a.tensor, a.axis(letter)));
    for (const char letter : right) shape.emplace_back(dim(b.tensor, b.axis(letter)));
    product = ops::reshape(product, shape);
  }
  return {product, batch + left + right};
}

Tensor evaluate(const std::vector<Term>& terms, const std::string& output) {
  Term result = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) {
    std::string needed = output;
    for (std::size_t j = i + 1; j < terms.size(); ++j) needed += terms[j].letters;
    result = contracted(result, terms[i], needed);
  }
  return arranged(simplified(result, output), output);
}

Tensor parse_and_evaluate(std::string text, const Tensors& operands) {
  std::erase(text, ' ');
  const std::size_t arrow = text.find("->");
  const std::string inputs = text.substr(0, arrow);
  require(std::ranges::count(inputs, ',') + 1 == std::ssize(operands),
          "the subscripts are for {} operands, but {} were given",
          std::ranges::count(inputs, ',') + 1, operands.size());
  std::vector<Term> terms;
  std::string all;
  Index ellipsis_axes = 0;
  std::size_t begin = 0;
  for (const Tensor& operand : operands) {
    const std::string subscript = inputs.substr(begin, inputs.find(',', begin) - begin);
    begin += subscript.size() + 1;
    const Index unnamed = operand.rank() - std::ssize(spell_out(subscript, 0));
    terms.push_back({operand, spell_out(subscript, unnamed)});
    require(std::ssize(terms.back().letters) == operand.rank(), "\"{}\" does not fit shape {}",
            subscript, dims_of(operand));
    ellipsis_axes = std::max(ellipsis_axes, unnamed);
    all += terms.back().letters;
  }
  std::string once =
      filtered(all, [&](char c) { return c > '9' && std::ranges::count(all, c) == 1; });
  std::ranges::sort(once);
  const std::string output =
      spell_out(arrow == std::string::npos ? "..." + once : text.substr(arrow + 2), ellipsis_axes);
  for (const char letter : output) {
    require(has(all, letter) && std::ranges::count(output, letter) == 1,
            "'{}' must be in an operand, and only once in the output", letter);
  }
  return evaluate(terms, output);
}

}  // namespace

Tensor ops::einsum(const std::string& subscripts, const Tensors& operands) {
  return in_context(fmt::format("einsum \"{}\"", subscripts),
                    [&] { return parse_and_evaluate(subscripts, operands); });
}

Tensor ops::tensordot(const Tensor& a, const Tensor& b, const std::vector<int>& a_axes,
                      const std::vector<int>& b_axes) {
  return in_context("tensordot", [&] {
    require(a_axes.size() == b_axes.size(), "needs as many axes of a as of b");
    Term left{a, std::string("abcdefgh").substr(0, a.rank())};
    Term right{b, std::string("ijklmnop").substr(0, b.rank())};
    for (std::size_t i = 0; i < a_axes.size(); ++i) {
      const char letter = left.letters[dims_of(a).axis(a_axes[i])];
      char& partner = right.letters[dims_of(b).axis(b_axes[i])];
      require(partner >= 'i' && !has(right.letters, letter), "an axis is listed twice");
      partner = letter;
    }
    const std::string all = left.letters + right.letters;
    return evaluate({left, right},
                    filtered(all, [&](char c) { return std::ranges::count(all, c) == 1; }));
  });
}

Tensor ops::tensordot(const Tensor& a, const Tensor& b, int axes) {
  require(axes >= 0 && axes <= Shape::max_rank, "tensordot: cannot contract {} axes", axes);
  std::vector<int> a_axes(axes);
  std::vector<int> b_axes(axes);
  std::iota(a_axes.begin(), a_axes.end(), -axes);
  std::iota(b_axes.begin(), b_axes.end(), 0);
  return tensordot(a, b, a_axes, b_axes);
}

}  // namespace switchyard
