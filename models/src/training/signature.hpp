#pragma once

#include <optional>
#include <vector>

#include "distributed/cluster.hpp"
#include "graph/leaves.hpp"

namespace switchyard::detail {

// Why batches are scored.
struct Purpose {
  bool training = false;
  bool gradients_go_to_user = false;  // And not to the optimizer.
  Cluster* cluster = nullptr;         // The processes that split each batch, if several do.
  std::optional<std::vector<const Weight*>> only{};  // The weights that get gradients, sorted.

  bool asks_for(const Weight& weight) const {
    return !only || std::ranges::binary_search(*only, &weight);
  }
  bool operator==(const Purpose& other) const = default;
};

// What a scoring plan is made for. Its parameters are the model's inputs, the targets and then the
// sample weights that are given.
struct Signature {
  struct Column {
    DType dtype;
    Dims shape;
    bool operator==(const Column& other) const = default;
  };

  Purpose purpose;
  int threads = 1;
  std::vector<Column> targets{};
  std::vector<std::optional<Column>> weights{};  // For each target.
  bool operator==(const Signature& other) const = default;
};

}  // namespace switchyard::detail
