#pragma once

#include <cstdint>
#include <string>
#include <switchyard/layer.hpp>

namespace switchyard::layers {

struct EmbeddingOptions {
  Initializer embeddings_initializer = "uniform";
  Regularizer embeddings_regularizer{};
  Constraint embeddings_constraint{};
  /// Gives the output a mask that leaves out the id 0.
  bool mask_zero = false;
  Regularizer activity_regularizer{};
  bool trainable = true;
  std::string name{};
  /// Only the rows that a step looks up learn, or cost time. The others keep their values,
  /// optimizer slots and own step counts, and owe no penalty. A norm constraint then needs
  /// `.axis = {1}`.
  bool sparse = false;
};

/// Looks ids up in a learned table: (...) to (..., output_dim). Real ids are cut towards zero. An
/// id outside [0, input_dim) throws.
class Embedding : public Layer {
 public:
  Embedding(std::int64_t input_dim, std::int64_t output_dim, EmbeddingOptions options = {});
};

}  // namespace switchyard::layers
