#pragma once
// Conditionals. Only the chosen branch runs, and gradients flow through it alone.
//
// An index or predicate of shape (), (1,) or (1, 1) chooses for the whole batch; (None,) and
// (None, 1) choose for each row; for a fixed batch, see as_rows. A choice that is known while
// building folds, and the other branches are never called.

#include <concepts>
#include <string>
#include <switchyard/callable.hpp>
#include <switchyard/tensor.hpp>
#include <vector>

namespace switchyard::ops {

struct SwitchOptions {
  /// Shown in errors and route counts. The default is the enclosing layer's name.
  std::string name{};
};

struct CaseOptions {
  /// Two true predicates are an error.
  bool exclusive = false;
  std::string name{};
};

struct Case {
  Tensor predicate;
  Callable branch;
};

/// Runs the branch whose key is the int32 `index`, or else `default_branch`. With no default, an
/// index that has no branch throws.
Tensor switch_case(const Tensor& index, const Branches& branches,
                   const Callable& default_branch = {}, const SwitchOptions& options = {});

/// Runs one of two branches, by a boolean `predicate`.
Tensor cond(const Tensor& predicate, const Callable& if_true, const Callable& if_false,
            const SwitchOptions& options = {});
template <std::same_as<bool> B, class... Rest>
void cond(B, Rest&&...) = delete;  // A bool is fixed: write a C++ if, or feed a boolean Input.

/// Runs the branch of the first true predicate, or else `default_branch`.
Tensor case_of(const std::vector<Case>& cases, const Callable& default_branch = {},
               const CaseOptions& options = {});

/// The same conditionals, for branches that return several tensors.
namespace multi {
Tensors switch_case(const Tensor& index, const Branches& branches,
                    const Callable& default_branch = {}, const SwitchOptions& options = {});
Tensors cond(const Tensor& predicate, const Callable& if_true, const Callable& if_false,
             const SwitchOptions& options = {});
template <std::same_as<bool> B, class... Rest>
void cond(B, Rest&&...) = delete;  // A bool is fixed: write a C++ if, or feed a boolean Input.
Tensors case_of(const std::vector<Case>& cases, const Callable& default_branch = {},
                const CaseOptions& options = {});
}  // namespace multi

/// A boolean scalar: true in `fit`, `train_on_batch` and `gradients`; false in `evaluate`,
/// validation, a Predictor and, unless asked, `predict`.
Tensor training();

/// Passes `x` on, and writes `message` and its values to `std::clog` each time that it runs.
Tensor print(const std::string& message, const Tensor& x);

}  // namespace switchyard::ops
