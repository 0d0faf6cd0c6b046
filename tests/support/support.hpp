#pragma once
// What most tests need. It leaves out xtensor and most layers, for the sake of compile time.

#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>
#include <functional>
#include <string>
#include <switchyard/input.hpp>
#include <switchyard/layers/branching.hpp>
#include <switchyard/layers/core.hpp>
#include <switchyard/layers/normalization.hpp>
#include <switchyard/layers/regularization.hpp>
#include <switchyard/model.hpp>
#include <switchyard/ops.hpp>
#include <switchyard/settings.hpp>
#include <vector>

namespace switchyard::tests {

using namespace layers;

// Without a shape, these make a vector.
Array floats(const std::vector<float>& values, const Shape& shape = Shape::unknown());
Array column(const std::vector<float>& values);
Array ints(const std::vector<int>& values, const Shape& shape = Shape::unknown());
// Standard normal values.
Array noise(const Shape& shape, unsigned seed = 1, DType dtype = float32);
// int32 values in [0, bound).
Array labels(const Shape& shape, int bound, unsigned seed = 1);
std::vector<double> values_of(const Array& array);
// Every value of every weight, for exact comparison.
std::vector<double> snapshot(const Layer& layer);

Tensor row_index(const std::string& name = "route");
Tensor batch_index(const std::string& name = "route");

// Equal shapes, and values within tolerance * (1 + |want|). NaN matches only NaN.
testing::AssertionResult near(const Array& got, const Array& want, double tolerance = 1e-5);
// Equal shapes, and values within `tolerance` times the gradient's own scale: its largest
// magnitude. Where it is zero in theory, only rounding is left, so give the size of its terms as
// `least_scale`.
testing::AssertionResult near_gradient(const Array& got, const Array& want, double tolerance = 1e-5,
                                       double least_scale = 0);
double largest_magnitude(const Array& array);
// Passes if `action` throws an Error whose message holds all of `words`.
testing::AssertionResult refuses(const std::function<void()>& action,
                                 const std::vector<std::string>& words);
// What `action` writes to std::clog.
std::string logged(const std::function<void()>& action);
// Runs `action` with optimising and tuned kernels off: the reference. Plans are made when a model
// first runs.
void on_reference_path(const std::function<void()>& action);
// Runs `action` once for each SIMD target that the CPU has.
void for_each_simd_target(const std::function<void()>& action);

// An empty folder, removed with its contents afterwards.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

// A file under tests/fixtures.
std::filesystem::path fixture(const std::string& name);
std::string read_text(const std::filesystem::path& path);
void write_text(const std::filesystem::path& path, const std::string& text);

}  // namespace switchyard::tests
