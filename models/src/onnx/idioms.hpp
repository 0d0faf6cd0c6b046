#pragma once
// Short runs of ONNX ops that many writers need. Sizes and positions are int64.

#include "onnx/builder.hpp"

namespace switchyard::detail::to_onnx {

// ONNX's own Cast, which leaves a real beyond an integer's range undefined.
Wire cast(Builder& b, Wire x, DType dtype);
// ONNX Runtime computes little on booleans and bytes, so these become int32.
Wire widened(Builder& b, Wire x);
// Maximum or minimum.
Wire extreme_of(Builder& b, Wire x, Wire y, bool is_largest);

Wire shape_of(Builder& b, Wire x, Index first_axis = 0);
// A scalar.
Wire size_along(Builder& b, Wire x, Index axis);
// A scalar: the product of the sizes.
Wire value_count(Builder& b, Wire x);
// A boolean scalar: whether no size is 0.
Wire has_values(Builder& b, Wire x);
// One vector of these scalars.
Wire vector_of(Builder& b, const Wires& scalars);
Wire joined(Builder& b, const Wires& parts, Index axis = 0);
Wire with_axis(Builder& b, Wire x, Index axis);
Wire reshaped(Builder& b, Wire x, Wire shape);
Wire transposed(Builder& b, Wire x, const std::vector<Index>& axes);
Wire flipped(Builder& b, Wire x, Index axis);
Wire zeros(Builder& b, Wire shape, DType dtype);
// Adds `updates` to zeros of a shape, at `positions` along one axis.
Wire scattered_sum(Builder& b, Wire shape, Wire positions, Wire updates, Index axis);

// Where a boolean vector is true.
Wire positions_of(Builder& b, Wire flags);
Wire rows_at(Builder& b, Wire whole, Wire positions);
// `whole`, with `part` in the rows at `positions`.
Wire with_rows(Builder& b, Wire whole, Wire positions, Wire part);

// Zeros in the shape of `is_wrong`, or else a failed run whose error quotes `message`. ONNX has no
// assertion, and may drop a step whose output is not used, so the caller must use them.
Wire zeros_or_failure(Builder& b, Wire is_wrong, const std::string& message, DType dtype);
// `x`, or such a failure.
Wire failing_if(Builder& b, Wire is_wrong, const std::string& message, Wire x);

}  // namespace switchyard::detail::to_onnx
