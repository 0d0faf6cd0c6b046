#include "framework/op_cases.hpp"
#include "ops/attention.hpp"

namespace switchyard::tests {
namespace {

using detail::AttentionSpec;
using detail::Index;

struct AttentionSizes {
  Index rows, queries, keys, heads, key_heads, width, value_width;
};

// Integer inputs after the first three are masks, which hide their zeros.
std::function<Tensor(In)> attend(const AttentionSpec& spec) {
  return [spec](In in) {
    Tensors masks;
    for (std::size_t i = 3; i < in.size(); ++i) masks.push_back(in[i] != 0);
    return detail::attention(spec, {in[0], in[1], in[2], masks});
  };
}

OpCase random_case(std::string name, const AttentionSpec& spec, const AttentionSizes& s,
                   const std::vector<Array>& masks = {}) {
  std::vector<Array> inputs{noise({s.rows, s.queries, s.heads, s.width}),
                            noise({s.rows, s.keys, s.key_heads, s.width}, 2),
                            noise({s.rows, s.keys, s.key_heads, s.value_width}, 3)};
  inputs.insert(inputs.end(), masks.begin(), masks.end());
  const auto has_rows = [&](const Array& input) { return input.shape()[0] == s.rows; };
  const auto batched = std::ranges::find_if_not(inputs, has_rows) - inputs.begin();
  return {"attention " + name, attend(spec), inputs, {}, static_cast<int>(batched), true, 2};
}

// Each row allows the steps from one bound up to the next.
Array padding(const Shape& shape, const std::vector<std::array<int, 2>>& bounds) {
  std::vector<int> allowed;
  for (const auto [begin, end] : bounds) {
    for (int i = 0; i < shape[2] * shape[3]; ++i) allowed.push_back(i >= begin && i < end ? 1 : 0);
  }
  return ints(allowed, shape);
}

OpCase attention_second_derivative(OpCase c) {
  c.build = [build = c.build](In in) {
    const Tensors slopes = ops::gradients(ops::sum(ops::sin(build(in))), {in[0], in[1], in[2]});
    return slopes[0] * ops::sum(slopes[1] * slopes[2], {1, 2}, true);
  };
  c.probes = 8;
  return c;
}

OpCase with_one_row(OpCase c, int input) {
  c.inputs[input] = c.inputs[input].rows(0, 1).copy();
  c.batched = input;
  return c;
}

const AddOpCases attention_cases([] {
  // The scores are 0 and log 3, so the weights are a quarter and three quarters.
  const std::vector<Array> plain{floats({2, 2}, {1, 2, 1, 1}),
                                 floats({0, std::log(3.F)}, {1, 2, 1, 1}),
                                 floats({4, 8}, {1, 2, 1, 1})};
  std::vector<Array> masked = plain;
  masked.push_back(ints({0, 1}, {1, 1, 2, 1}));
  const auto result = [](float first) { return floats({first, 7}, {1, 2, 1, 1}); };
  const AttentionSpec causal{.scale = 0.4, .ahead = 0};
  const AttentionSpec averaging{.scale = 0.4, .blind_queries_average = true};
  return std::vector<OpCase>{
      {"attention", attend({.scale = 0.5}), plain, result(7)},
      {"causal attention", attend({.scale = 0.5, .ahead = 0}), plain, result(4)},
      {"attention of a blind query", attend({.scale = 0.5}), masked, result(0)},
      {"attention of a blind query that averages",
       attend({.scale = 0.5, .blind_queries_average = true}), masked, result(6)},
      random_case("in several blocks", {.scale = 0.2}, {1, 83, 101, 2, 2, 17, 70}),
      random_case("with grouped queries", causal, {2, 5, 7, 6, 2, 3, 4}),
      random_case("of one head on two threads", causal, {1, 131, 131, 1, 1, 16, 16}),
      random_case("in a window, with queries beyond it",
                  {.behind = 20, .ahead = 9, .blind_queries_average = true},
                  {1, 200, 100, 1, 1, 2, 3}),
      random_case("with padding", averaging, {3, 18, 110, 1, 1, 4, 5},
                  {padding({3, 1, 18, 1}, {{0, 11}, {0, 18}, {3, 18}}),
                   padding({3, 1, 1, 110}, {{0, 0}, {2, 109}, {100, 110}})}),
      random_case("with masks of every kind", causal, {2, 70, 35, 2, 1, 3, 2},
                  {labels({2, 2, 70, 35}, 3), labels({2, 1, 1, 35}, 4), labels({1, 2, 70, 1}, 5),
                   ints({1, 0}, {1, 2, 1, 1})}),
      random_case("with dropout", {.scale = 0.4, .behind = 90, .dropout = 0.3},
                  {2, 67, 99, 2, 1, 3, 2}, {labels({2, 1, 1, 99}, 4)}),
      random_case("to no keys", averaging, {2, 3, 0, 1, 1, 2, 2}),
      random_case("of no queries", averaging, {2, 0, 3, 1, 1, 2, 2}),
      with_one_row(random_case("of one query for all rows", causal, {3, 4, 5, 2, 2, 3, 3}), 0),
      with_one_row(random_case("to one value for all rows", causal, {3, 4, 5, 2, 2, 3, 3}), 2),
      attention_second_derivative(random_case("twice differentiated", averaging,
                                              {2, 3, 4, 4, 2, 2, 2},
                                              {labels({2, 1, 3, 1}, 2), labels({2, 1, 1, 4}, 4)})),
      attention_second_derivative(random_case("with dropout, twice differentiated",
                                              {.ahead = 0, .dropout = 0.3}, {2, 3, 3, 1, 1, 2, 2})),
  };
});

}  // namespace
}  // namespace switchyard::tests
