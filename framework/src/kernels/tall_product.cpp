#include "kernels/tall_product.hpp"

#include "kernels/accumulate.hpp"

namespace switchyard::detail {
namespace {

constexpr Index most_weights = 64 * 1024;
// Of x, dz and dx together. They stay in the second-level cache.
constexpr Index floats_in_a_stretch = 64 * 1024;

// The share of a register tile that a product this wide fills. One vector is too few to hide the
// latency of its sums.
double fill_of(Index columns) {
  const Index room = std::max(round_up(columns, widest_vector), 3 * widest_vector / 2);
  return static_cast<double>(columns) / static_cast<double>(room);
}

class Gradients {
 public:
  Gradients(const TallProduct& p, const Finish& finish, Kernel& k)
      : p_(p),
        finish_(finish),
        weights_(p.dweights != nullptr ? p.features * p.units : 0),
        pitch_(round_up(weights_ + p.units, widest_vector)),
        parts_(k.threads().count_for(4 * p.rows * p.features * p.units)),
        sums_transposed_(fill_of(p.features) > fill_of(p.units)),
        sums_(k.scratch<float>(parts_ * pitch_)),
        totals_(k.scratch<double>(parts_ * pitch_)),
        packed_(k.scratch<float>(packed_size(p.units, p.features))) {
    if (p.dx != nullptr) pack_matrix({p.weights, p.units, true}, p.units, p.features, packed_);
  }

  void run(Threads& threads) const {
    const Index stretch =
        std::clamp<Index>(floats_in_a_stretch / (2 * p_.features + p_.units) / 48 * 48, 192, 960);
    threads.for_each(parts_, [&](Index part, int lane) {
      std::fill_n(totals_ + part * pitch_, pitch_, 0);
      const Index end = p_.rows * (part + 1) / parts_;
      for (Index first = p_.rows * part / parts_; first < end; first += stretch)
        add_rows(first, std::min(stretch, end - first), part, threads.lane(lane));
    });
    for (Index part = 1; part < parts_; ++part)
      add_to_totals(totals_, totals_ + part * pitch_, pitch_);
    if (p_.dbias != nullptr) convert(totals_ + weights_, float64, p_.dbias, float32, p_.units);
    if (!sums_transposed_) return convert(totals_, float64, p_.dweights, float32, weights_);
    for (Index i = 0; i < weights_; ++i)
      p_.dweights[i] = static_cast<float>(totals_[i % p_.units * p_.features + i / p_.units]);
  }

 private:
  void add_rows(Index first, Index rows, Index part, Threads& lane) const {
    Matrix<float> left{p_.x + first * p_.features, p_.features};
    Matrix<float> right{p_.dz + first * p_.units, p_.units};
    float* sums = sums_ + part * pitch_;
    if (p_.dx != nullptr) {
      tuned_product({.m = rows,
                     .n = p_.features,
                     .k = p_.units,
                     .a = right,
                     .c = p_.dx + first * p_.features,
                     .c_stride = p_.features,
                     .packed_b = packed_,
                     .finish = finish_},
                    lane);
    }
    if (p_.dbias != nullptr) sum_columns(right.data, rows, p_.units, p_.units, sums + weights_);
    if (p_.dweights != nullptr) {
      if (sums_transposed_) std::swap(left, right);
      tuned_product({.m = left.stride,
                     .n = right.stride,
                     .k = rows,
                     .a = {left.data, left.stride, true},
                     .b = right,
                     .c = sums,
                     .c_stride = right.stride},
                    lane);
    }
    add_to_totals(totals_ + part * pitch_, sums, weights_ + (p_.dbias != nullptr ? p_.units : 0));
  }

  const TallProduct& p_;
  Finish finish_;
  Index weights_;  // How many of the sums are theirs. Those of the bias follow.
  Index pitch_, parts_;
  bool sums_transposed_;
  float* sums_;
  double* totals_;
  float* packed_;
};

}  // namespace

bool is_tall(Index rows, Index features, Index units) {
  const Index weights = features * units;
  return weights > 0 && weights <= most_weights && rows >= 2048 &&
         rows >= 8 * std::min(features, units);
}

void find_gradients(const TallProduct& product, const Finish& finish, Kernel& k) {
  Gradients(product, finish, k).run(k.threads());
}

}  // namespace switchyard::detail
