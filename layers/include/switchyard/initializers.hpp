#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <switchyard/array.hpp>

namespace switchyard {

namespace detail {
class Config;
template <class T>
struct Codec;
}  // namespace detail

/// How a weight starts: a name such as "zeros", "glorot_uniform", "he_normal" or "orthogonal", or
/// the result of a function below. An unknown name throws.
class Initializer {
 public:
  Initializer(const char* name) : Initializer(std::string(name)) {}
  Initializer(const std::string& name);

  /// Without a seed, each call draws anew from the stream of `set_random_seed`.
  Array operator()(const Shape& shape, DType dtype = float32) const;

 private:
  friend struct detail::Codec<Initializer>;
  std::shared_ptr<const detail::Config> config_;
};

namespace initializers {

struct SeedOptions {
  std::optional<std::int64_t> seed{};
};
struct RandomNormalOptions {
  double mean = 0;
  double stddev = 0.05;
  std::optional<std::int64_t> seed{};
};
struct RandomUniformOptions {
  double minval = -0.05;
  double maxval = 0.05;
  std::optional<std::int64_t> seed{};
};
struct VarianceScalingOptions {
  double scale = 1;
  std::string mode = "fan_in";                    ///< Or "fan_out", "fan_avg".
  std::string distribution = "truncated_normal";  ///< Or "untruncated_normal", "uniform".
  std::optional<std::int64_t> seed{};
};
struct OrthogonalOptions {
  double gain = 1;
  std::optional<std::int64_t> seed{};
};

Initializer Zeros();
Initializer Ones();
Initializer Constant(double value);
Initializer Identity(double gain = 1);
Initializer RandomNormal(const RandomNormalOptions& options = {});
/// Draws again beyond two deviations.
Initializer TruncatedNormal(const RandomNormalOptions& options = {});
Initializer RandomUniform(const RandomUniformOptions& options = {});
Initializer VarianceScaling(const VarianceScalingOptions& options = {});
Initializer GlorotNormal(const SeedOptions& options = {});
Initializer GlorotUniform(const SeedOptions& options = {});
Initializer HeNormal(const SeedOptions& options = {});
Initializer HeUniform(const SeedOptions& options = {});
Initializer LecunNormal(const SeedOptions& options = {});
Initializer LecunUniform(const SeedOptions& options = {});
Initializer Orthogonal(const OrthogonalOptions& options = {});

}  // namespace initializers
}  // namespace switchyard
