#include <cmath>
#include <switchyard/ops.hpp>
#include <switchyard/regularizers.hpp>

#include "config/fields.hpp"
#include "core/access.hpp"
#include "graph/leaves.hpp"
#include "ops/internal.hpp"
#include "weights/penalty.hpp"

namespace switchyard {

using namespace detail;

Regularizer::Regularizer(const std::string& name) {
  const std::string folded = folded_name(name);
  if (folded == "l1") {
    *this = regularizers::L1();
  } else if (folded == "l2") {
    *this = regularizers::L2();
  } else if (folded == "orthogonalregularizer") {
    *this = regularizers::OrthogonalRegularizer();
  } else if (folded != "l1l2") {
    fail_unknown("regularizer", name, {"l1", "l2", "l1_l2", "orthogonal_regularizer"});
  }
}

Regularizer regularizers::L1L2(double l1, double l2) {
  require(l1 >= 0 && l2 >= 0 && std::isfinite(l1 + l2),
          "a penalty's factors must be finite and not negative, got {} and {}", l1, l2);
  Regularizer regularizer;
  Access::parts(regularizer) = {l1, l2};
  return regularizer;
}

Regularizer regularizers::L1(double l1) { return L1L2(l1, 0); }

Regularizer regularizers::L2(double l2) { return L1L2(0, l2); }

Regularizer regularizers::OrthogonalRegularizer(double factor, const std::string& mode) {
  require(factor >= 0 && std::isfinite(factor),
          "a penalty's factor must be finite and not negative, got {}", factor);
  Regularizer regularizer;
  Access::parts(regularizer).orthogonal = factor;
  Access::parts(regularizer).by_columns = position_among("mode", mode, {"rows", "columns"}) == 1;
  return regularizer;
}

bool detail::has_penalty(const Regularizer& regularizer) {
  const auto& value = parts_of(regularizer);
  return value.l1 != 0 || value.l2 != 0 || value.orthogonal != 0;
}

void detail::set_regularizer(Weight& weight, int rank, const Regularizer& regularizer) {
  const auto& value = parts_of(regularizer);
  require(value.orthogonal == 0 || rank == 2,
          "OrthogonalRegularizer needs a matrix, but \"{}\" has rank {}", weight.name, rank);
  weight.l1 = value.l1;
  weight.l2 = value.l2;
  weight.orthogonal = value.orthogonal;
  weight.orthogonal_by_columns = value.by_columns;
}

Regularizer detail::regularizer_of(const Weight& weight) {
  Regularizer regularizer;
  Access::parts(regularizer) = {weight.l1, weight.l2, weight.orthogonal,
                                weight.orthogonal_by_columns};
  return regularizer;
}

Tensor detail::penalty_on(const Tensor& x, const Regularizer& regularizer) {
  const auto& value = parts_of(regularizer);
  if (value.orthogonal == 0)
    return value.l1 * ops::sum(ops::abs(x)) + value.l2 * ops::sum(ops::square(x));
  require(x.rank() == 2, "OrthogonalRegularizer needs a matrix, got shape {}", x.shape());
  const Tensor vectors = value.by_columns ? ops::transpose(x) : x;
  const Tensor units =
      vectors * ops::rsqrt(ops::maximum(ops::sum(ops::square(vectors), 1, true), 1e-14));
  const Tensor cosines = ops::abs(ops::matmul(units, ops::transpose(units)));
  const Tensor count = ops::cast(dim(vectors, 0), units.dtype());
  return value.orthogonal * (ops::sum(cosines) - ops::sum(ops::square(units))) /
         ops::maximum(count * (count - 1), 1);
}

Config Codec<Regularizer>::write(const Regularizer& regularizer) {
  const auto& value = parts_of(regularizer);
  if (!has_penalty(regularizer)) return {};
  Config config;
  if (value.orthogonal != 0) {
    config["factor"] = value.orthogonal;
    config["mode"] = value.by_columns ? "columns" : "rows";
    return keras_object("keras.regularizers", "OrthogonalRegularizer", config);
  }
  if (value.l1 != 0) config["l1"] = value.l1;
  if (value.l2 != 0) config["l2"] = value.l2;
  return keras_object("keras.regularizers",
                      value.l1 == 0   ? "L2"
                      : value.l2 == 0 ? "L1"
                                      : "L1L2",
                      config);
}

Regularizer Codec<Regularizer>::read(const Config& config) {
  if (config.is_null()) return {};
  if (config.is_text()) return config.text();
  auto read = parts_of(Regularizer(keras_class_name(config)));
  Fields fields(config.get("config"));
  if (read.orthogonal != 0) {
    std::string mode = "rows";
    fields("factor", read.orthogonal);
    fields("mode", mode);
    fields.finish();
    return regularizers::OrthogonalRegularizer(read.orthogonal, mode);
  }
  fields("l1", read.l1);
  fields("l2", read.l2);
  fields.finish();
  return regularizers::L1L2(read.l1, read.l2);
}

}  // namespace switchyard
