#pragma once

#include <string>
#include <switchyard/callable.hpp>
#include <switchyard/layer.hpp>
#include <vector>

namespace switchyard::layers {

struct SwitchCaseOptions {
  /// Takes every index that has no branch. Without it, such an index throws.
  Callable default_branch{};
  bool trainable = true;
  std::string name{};
  /// Takes an index for each entry along the first axes of the inputs: (rows, steps) for tokens, or
  /// (rows,) for the rows of a fixed batch. Branches get those entries as rows.
  bool per_token = false;
};

/// Called as `layer(index, inputs...)`: runs the branch that the int32 index names on the inputs.
/// An index of shape (), (1,) or (1, 1) picks for the batch; (None,) or (None, 1) for each row.
/// Other branches do not run, and their weights and optimizer state stay bit for bit.
class SwitchCase : public Layer {
 public:
  explicit SwitchCase(Branches branches, SwitchCaseOptions options = {});
};

struct MixtureOfExpertsOptions {
  /// How many experts each row goes to.
  int top_k = 1;
  /// The weight of the loss that spreads rows evenly: experts * sum(share of rows * mean gate),
  /// which is 1 when they are. 0 turns it off.
  double balance_loss_weight = 0.01;
  /// Runs every expert while training, and only the `top_k` likeliest otherwise.
  bool train_all_experts = false;
  /// Gives a logit for each expert. The default is a Dense layer.
  Layer gate{};
  bool trainable = true;
  std::string name{};
  /// Divides the gate values of the chosen experts by their sum.
  bool normalize_gates = false;
  /// Also returns the chosen experts (int32, likeliest first) and their gate values, each with a
  /// last axis of `top_k`. Use `layer.call`.
  bool return_choices = false;
};

/// Sends each row to the experts that a learned gate ranks highest, and sums their outputs, each
/// scaled by its softmax gate value. No row is dropped. A Dense gate on (rows, tokens, features)
/// routes each token.
class MixtureOfExperts : public Layer {
 public:
  explicit MixtureOfExperts(std::vector<Layer> experts, MixtureOfExpertsOptions options = {});
};

}  // namespace switchyard::layers

namespace switchyard {

/// The keyed branches of a SwitchCase that has been called or loaded, to give to another. They
/// share its weights. Throws for any other layer.
std::vector<Branch> branches_of(const Layer& layer);
/// Its default branch; undefined if it has none.
Callable default_branch_of(const Layer& layer);

}  // namespace switchyard
