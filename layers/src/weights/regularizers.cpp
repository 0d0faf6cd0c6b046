#include <cmath>
#include <switchyard/regularizers.hpp>

#include "config/fields.hpp"
#include "core/access.hpp"

namespace switchyard {

using namespace detail;

Regularizer::Regularizer(const std::string& name) {
  const std::string folded = folded_name(name);
  if (folded != "l1" && folded != "l2" && folded != "l1l2")
    fail_unknown("regularizer", name, {"l1", "l2", "l1_l2"});
  if (folded != "l1l2") *this = folded == "l1" ? regularizers::L1() : regularizers::L2();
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

Config Codec<Regularizer>::write(const Regularizer& regularizer) {
  const auto& value = parts_of(regularizer);
  if (value.l1 == 0 && value.l2 == 0) return {};
  Config config;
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
  fields("l1", read.l1);
  fields("l2", read.l2);
  fields.finish();
  return regularizers::L1L2(read.l1, read.l2);
}

}  // namespace switchyard
