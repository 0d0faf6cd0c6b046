#pragma once

#include <optional>
#include <vector>

#include "distributed/cluster.hpp"

namespace switchyard::detail {

// Why batches are scored.
struct Purpose {
  bool training = false;
  bool gradients_go_to_user = false;  // And not to the optimizer.
  Cluster* cluster = nullptr;         // The processes that split each batch, if several do.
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
