#pragma once

#include "graph/node.hpp"
#include "ops/attributes.hpp"

namespace switchyard::detail {

// The attributes of every op with the flag is_random. A draw depends only on the seed, the stream,
// the step, the turn of any loop, and the element's position.
struct RandomSpec {
  bool has_seed = false;
  Index seed = 0;
  Index stream = 0;           // Numbered when calls are inlined.
  bool keeps_stream = false;  // That of an export, where a gradient's copy of an op shares it.
  // An op that was moved into a per-row branch takes, as its last input, the positions that its
  // rows had outside. So it draws what it would have drawn there.
  bool takes_row_numbers = false;

  double rate = 0;        // Of a dropout.
  DType dtype = float32;  // Of a draw, as is its shape.
  ExtentList shape{};

  void dropout_fields(AttributeFields& f) {
    seed_fields(f);
    f(rate);
  }
  void draw_fields(AttributeFields& f) {
    seed_fields(f);
    f(dtype);
    shape.fields(f);
  }
  void seed_fields(AttributeFields& f) {
    f(has_seed);
    f(seed);
    f(stream);
  }
};

struct DropoutBySpec {
  double rate;
};

// A random op on other inputs, which hold some of its rows: those at the positions `row_numbers`.
Tensors draw_for_rows(const Node& node, Tensors inputs, const Tensor& row_numbers);

// A dropout in two halves, so that a fused op can hold the second without being random itself. The
// first gives a RowDraws for each row of `like`.
Tensor row_draws(const Tensor& like, std::optional<std::int64_t> seed);
Tensor dropout_by(const Tensor& draws, const Tensor& x, double rate);

}  // namespace switchyard::detail
