#pragma once

#include <string>
#include <switchyard/tensor.hpp>

namespace switchyard {

/// Exactly one of the shapes is required; `{}` there means rank 0.
struct InputOptions {
  /// The shape of one row. The batch axis comes before it.
  Shape shape = Shape::unknown();
  /// The whole shape. If its first dimension is None, that is the batch axis.
  Shape batch_shape = Shape::unknown();
  DType dtype = float32;
  std::string name{};
  /// Each element is a text, for `StringLookup` or `TextVectorization`. In place of `dtype`, the
  /// tensor is then uint8, with one more axis, of free size, for UTF-8 bytes that zeros pad.
  bool text = false;
};

/// A tensor that the caller of a Model feeds.
Tensor Input(const InputOptions& options);

/// float32 rows of this shape. (A template, so that `{.shape = ...}` is never ambiguous.)
template <class = void>
Tensor Input(const Shape& shape) {
  InputOptions options;
  options.shape = shape;
  return Input(options);
}

}  // namespace switchyard
