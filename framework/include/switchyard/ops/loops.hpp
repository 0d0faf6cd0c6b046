#pragma once
// Loops. The body is traced once, and gradients pass through as many turns as were taken.
//
// A predicate of shape (), (1,) or (1, 1) ends the loop for the whole batch. With (None,) or
// (None, 1), each row leaves when it is done and is not computed again, and a variable without rows
// comes out with a value for each. Variables keep their dtype and shape.

#include <cstdint>
#include <optional>
#include <string>
#include <switchyard/callable.hpp>
#include <switchyard/ops/arrays.hpp>

namespace switchyard::ops {

struct WhileOptions {
  /// The loop ends after this many turns, whatever the predicate says.
  std::optional<std::int64_t> maximum_iterations{};
  /// Shown in errors and route counts. The default is the enclosing layer's name.
  std::string name{};
};

/// Replaces `variables` by `body(variables...)` while `predicate(variables...)` is true.
Tensors while_loop(const Callable& predicate, const Callable& body, const Tensors& variables,
                   const WhileOptions& options = {});

struct ForiOptions {
  std::string name{};
};

/// Replaces `variables` by `body(i, variables...)`, for each int32 `i` from `lower` up to `upper`.
/// A bound with a value for each row makes it a loop for each row.
Tensors fori_loop(const Extent& lower, const Extent& upper, const Callable& body,
                  const Tensors& variables, const ForiOptions& options = {});

struct ScanOptions {
  /// Where the sequences have their steps, and where the outputs get them.
  int axis = 0;
  /// Takes the last step first. Each output stays at the place of its step.
  bool reverse = false;
  /// The number of steps, if there is no sequence.
  std::optional<Extent> length{};
  /// With `axis` 1: each row's own number of steps, as integers. Its later outputs are zeros.
  Tensor row_lengths{};
  std::string name{};
};

struct Scanned {
  Tensors carried, stacked;
};

/// Calls `step(carried..., slices...)` on each step of `sequences`. It returns the new carried
/// values, then any outputs, which are stacked.
Scanned scan(const Callable& step, const Tensors& carried, const Tensors& sequences,
             const ScanOptions& options = {});

}  // namespace switchyard::ops
