#include "framework/op_cases.hpp"

namespace switchyard::tests {
namespace {

using namespace ops;

Array grid() { return floats({1, 5, 2, 6, 3, 4}, {2, 3}); }

const AddOpCases reductions([] {
  const Array big = noise({5, 7, 3, 19});
  return std::vector<OpCase>{
      {"sum", [](In in) { return sum(in[0], 1); }, {grid()}, floats({8, 13}), 1},
      {"sum of all", [](In in) { return sum(in[0]); }, {grid()}, 21.0F, 1},
      {"sum of booleans",
       [](In in) { return sum(in[0] > 2, -1, true); },
       {grid()},
       ints({1, 3}, {2, 1}),
       1,
       false},
      {"sum of separate axes",
       [](In in) {
         return sum(in[0], {0, 2});
       },
       {big},
       {},
       1},
      {"mean", [](In in) { return mean(in[0], 0, true); }, {grid()}, floats({3.5, 4, 3}, {1, 3})},
      {"mean of inner axes",
       [](In in) {
         return mean(in[0], {1, 3}, true);
       },
       {big},
       {},
       1},
      {"prod with a zero", [](In in) { return prod(in[0] - 5, 1); }, {grid()}, floats({0, 2}), 1},
      {"max", [](In in) { return max(in[0], 1); }, {grid()}, floats({5, 6}), 1},
      {"min", [](In in) { return min(in[0], 0); }, {grid()}, floats({1, 3, 2})},
      {"max and min of many",
       [](In in) {
         return max(in[0], {1, 3}) - min(in[0], {-1, 1});
       },
       {big},
       {},
       1},
      {"std", [](In in) { return ops::std(in[0], 0); }, {grid()}, floats({2.5, 1, 1})},
      {"any", [](In in) { return any(in[0] > 5, 1); }, {grid()}, ints({0, 1}), 1, false},
      {"all", [](In in) { return all(in[0] > 2, 1); }, {grid()}, ints({0, 1}), 1, false},
      {"argmax",
       [](In in) { return argmax(in[0], 1) * 10 + argmax(in[0]); },
       {grid()},
       ints({13, 3}),
       0,
       false},
      {"argmin", [](In in) { return argmin(in[0], 0); }, {grid()}, ints({0, 1, 0}), 0, false},
      {"top_k",
       [](In in) { return top_k(in[0], 2).values; },
       {grid()},
       floats({5, 2, 6, 4}, {2, 2}),
       1},
      {"top_k of ties",
       [](In in) { return top_k(in[0], 2).indices; },
       {floats({1, 7, 7, 7})},
       ints({1, 2}),
       0,
       false},
  };
});

const AddOpCases shapes([] {
  return std::vector<OpCase>{
      {"shape and size",
       [](In in) { return shape(in[0]) * size(in[0]) + shape(in[0])[-1]; },
       {grid()},
       ints({15, 21}),
       1,
       false},
      {"arange", [](In in) { return arange(shape(in[0])[0]); }, {grid()}, ints({0, 1}), 1, false},
      {"as_rows of a fixed batch", [](In in) { return as_rows(in[0]); }, {grid()}, grid()},
      {"as_rows of the batch", [](In in) { return as_rows(in[0]); }, {grid()}, grid(), 1},
      {"full",
       [](In in) {
         return full({shape(in[0])[0], 1}, 2) + zeros_like(in[0]);
       },
       {grid()},
       floats({2, 2, 2, 2, 2, 2}, {2, 3}),
       1,
       false},
      {"reshape",
       [](In in) {
         return reshape(in[0], {-1, 1, 3});
       },
       {grid()},
       grid().reshape({2, 1, 3}),
       1},
      {"expand and squeeze",
       [](In in) { return squeeze(expand_dims(expand_dims(in[0], -1), 1), 3); },
       {grid()},
       grid().reshape({2, 1, 3}),
       1},
      {"broadcast_to",
       [](In in) {
         return broadcast_to(in[0], {2, 2});
       },
       {floats({1, 2}, {2, 1})},
       floats({1, 1, 2, 2}, {2, 2})},
      {"transpose",
       [](In in) { return transpose(in[0]); },
       {grid()},
       floats({1, 6, 5, 3, 2, 4}, {3, 2}),
       1},
      {"transpose of four axes",
       [](In in) {
         return transpose(in[0], {2, 0, -1, 1});
       },
       {noise({3, 4, 5, 2})},
       {},
       1},
      {"flip", [](In in) { return flip(in[0]); }, {grid()}, floats({4, 3, 6, 2, 5, 1}, {2, 3}), 1},
      {"slice",
       [](In in) {
         return slice(in[0], {{}, {-1, {}, -2}});
       },
       {grid()},
       floats({2, 1, 4, 6}, {2, 2}),
       1},
      {"slice past the end",
       [](In in) {
         return slice(in[0], {{1, 9}, {-9, 2}});
       },
       {grid()},
       floats({6, 3}, {1, 2}),
       1},
      {"pad",
       [](In in) {
         return pad(in[0], {{0, 0}, {1, 0}}, 9);
       },
       {grid()},
       floats({9, 1, 5, 2, 9, 6, 3, 4}, {2, 4}),
       1},
      {"concatenate",
       [](In in) { return concatenate(in, -1); },
       {grid(), floats({7, 8}, {2, 1})},
       floats({1, 5, 2, 7, 6, 3, 4, 8}, {2, 4}),
       2},
      {"stack",
       [](In in) { return stack(in, 1); },
       {floats({1, 2}), floats({3, 4})},
       floats({1, 3, 2, 4}, {2, 2}),
       2},
      {"split", [](In in) { return split(in[0], 3, 1)[2]; }, {grid()}, floats({2, 4}, {2, 1}), 1},
      {"index", [](In in) { return in[0][-1]; }, {grid()}, floats({6, 3, 4})},
      {"take",
       [](In in) { return take(in[0], in[1], 1); },
       {grid(), ints({2, 2, -3})},
       floats({2, 2, 1, 4, 4, 6}, {2, 3}),
       1},
      {"take_along_axis",
       [](In in) { return take_along_axis(in[0], in[1], 1); },
       {grid(), ints({1, 1, 0, 2}, {2, 2})},
       floats({5, 5, 6, 4}, {2, 2}),
       2},
      {"one_hot",
       [](In in) { return one_hot(in[0], 2); },
       {ints({1, 0, 2})},
       floats({0, 1, 1, 0, 0, 0}, {3, 2}),
       1,
       false},
      {"reverse_sequence",
       [](In in) { return reverse_sequence(in[0], in[1]); },
       {grid(), ints({2, 3})},
       floats({5, 1, 2, 4, 3, 6}, {2, 3}),
       2},
  };
});

}  // namespace
}  // namespace switchyard::tests
