#pragma once
// The table that random graphs draw from. Every value is (rows, steps * channels) and of a size
// near 1, so any generator can follow any other.

#include <map>

#include "support/support.hpp"

namespace switchyard::tests::random_graphs {

inline constexpr int steps = 4;

// The weights and layers of one program, made on first use, and shared by all graphs built from it.
class Parts {
 public:
  Parts(DType real, int channel_count, unsigned seed);

  // With normal values, divided for a matrix by the root of its height.
  Variable weight(const std::string& key, const Shape& shape);
  Layer layer(const std::string& key, const std::function<Layer()>& make);

  const DType dtype;
  const int channels, width;

 private:
  unsigned seed_;
  std::map<std::string, Variable> weights_;
  std::map<std::string, Layer> layers_;
};

struct Operands {
  Tensor a, b;
  // The model's input. Steps, such as floor, read only this: it is the same in every evaluation.
  Tensor data;
  Parts& parts;
  std::string key;  // Uses with the same key share their weights.
  int variant = 0;
  // The oracle spells out what conditionals do by themselves.
  bool is_for_oracle = false;
  float row_share = 1;  // A branch's share is a float32, whatever the loss is.
  bool is_lone_row_of_branch = false;

  Variable vector() const { return parts.weight(key + " vector", {parts.width}); }
  Variable matrix(int side) const { return parts.weight(key + " matrix", {side, side}); }
  Layer layer(const std::function<Layer()>& make) const { return parts.layer(key, make); }

  // As (rows, steps, channels), and back.
  Tensor sequence(const Tensor& x) const;
  Tensor flat(const Tensor& x) const;
  // Which steps of a sequence count, as (rows, steps), and a sequence with that mask.
  Tensor kept_steps() const;
  Tensor masked(const Tensor& x) const;
};

enum Trait : unsigned {
  no_trait = 0,
  mixes_rows = 1,
  is_random = 2,
  has_effect = 4,  // A statistic or an added loss.
  has_kink = 8,
  hides_gradient = 16,
  has_no_second_derivative = 32,
  needs_float32 = 64,  // As layers with weights do.
};

struct Generator {
  std::string name;
  Tensor (*build)(const Operands&);
  unsigned traits = 0;
  int frequency = 1;
};

const std::vector<Generator>& generators();
const Generator& generator_named(const std::string& name);
// These throw or give NaN unless `a` is positive. They take it in [0.5, 2.5].
const std::vector<Generator>& partial_functions();

// Passes `carrier` on, and adds `loss`.
Tensor with_added_loss(const Tensor& carrier, const Tensor& loss);

}  // namespace switchyard::tests::random_graphs
