#include "support/support.hpp"

#include <hwy/targets.h>

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <sstream>

#include "core/random.hpp"
#include "runtime/engine_options.hpp"

namespace switchyard::tests {
namespace {

// Runs `undo` when it goes out of scope.
class Finally {
 public:
  explicit Finally(std::function<void()> undo) : undo_(std::move(undo)) {}
  ~Finally() { undo_(); }
  Finally(const Finally&) = delete;
  Finally& operator=(const Finally&) = delete;

 private:
  std::function<void()> undo_;
};

testing::AssertionResult within(const Array& got, const Array& want, double absolute,
                                double relative) {
  if (got.shape() != want.shape())
    return testing::AssertionFailure() << "shape " << got.shape() << ", expected " << want.shape();
  const std::vector<double> a = values_of(got);
  const std::vector<double> b = values_of(want);
  for (std::size_t i = 0; i < a.size(); ++i) {
    const double allowed = absolute + relative * std::abs(b[i]);
    const bool is_close = std::isfinite(b[i]) && std::abs(a[i] - b[i]) <= allowed;
    if (is_close || a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    return testing::AssertionFailure()
           << "element " << i << " is " << a[i] << ", expected " << b[i] << " within " << allowed;
  }
  return testing::AssertionSuccess();
}

}  // namespace

Array floats(const std::vector<float>& values, const Shape& shape) {
  return Array::from(values, shape.has_rank() ? shape : Shape{values.size()});
}

Array column(const std::vector<float>& values) { return floats(values, {values.size(), 1}); }

Array ints(const std::vector<int>& values, const Shape& shape) {
  return Array::from(values, shape.has_rank() ? shape : Shape{values.size()});
}

Array noise(const Shape& shape, unsigned seed, DType dtype) {
  return initializers::RandomNormal({.stddev = 1, .seed = seed})(shape, dtype);
}

Array labels(const Shape& shape, int bound, unsigned seed) {
  Array array = Array::zeros(shape, int32);
  std::uint64_t position = 0;
  for (int& value : array.mutable_values<int>())
    value = static_cast<int>(detail::mix(detail::mix(seed, 0), position++) % bound);
  return array;
}

std::vector<double> values_of(const Array& array) {
  const Array wide = array.astype(float64);
  return {wide.values<double>().begin(), wide.values<double>().end()};
}

std::vector<double> snapshot(const Layer& layer) {
  std::vector<double> all;
  for (const Array& weight : layer.get_weights()) {
    for (const double value : values_of(weight)) all.push_back(value);
  }
  return all;
}

Tensor row_index(const std::string& name) {
  return Input({.shape = {}, .dtype = int32, .name = name});
}

Tensor batch_index(const std::string& name) {
  return Input({.batch_shape = {1}, .dtype = int32, .name = name});
}

testing::AssertionResult near(const Array& got, const Array& want, double tolerance) {
  return within(got, want, tolerance, tolerance);
}

testing::AssertionResult near_gradient(const Array& got, const Array& want, double tolerance,
                                       double least_scale) {
  return within(got, want, tolerance * std::max(least_scale, largest_magnitude(want)), 0);
}

double largest_magnitude(const Array& array) {
  double largest = 0;
  for (const double value : values_of(array)) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

testing::AssertionResult refuses(const std::function<void()>& action,
                                 const std::vector<std::string>& words) {
  try {
    action();
  } catch (const Error& error) {
    for (const std::string& word : words) {
      if (std::string(error.what()).find(word) == std::string::npos)
        return testing::AssertionFailure() << "no '" << word << "' in: " << error.what();
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

std::string logged(const std::function<void()>& action) {
  std::ostringstream text;
  const Finally restore([old = std::clog.rdbuf(text.rdbuf())] { std::clog.rdbuf(old); });
  action();
  return text.str();
}

void on_reference_path(const std::function<void()>& action) {
  const Finally restore([old = detail::engine_options()] { detail::engine_options() = old; });
  detail::engine_options() = {.optimizes = false, .tuned = false, .poison = true};
  action();
}

void for_each_simd_target(const std::function<void()>& action) {
  const Finally restore([] { hwy::SetSupportedTargetsForTest(0); });
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    action();
  }
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "switchyard-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw Error("cannot make a temporary folder");
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string read_text(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

void write_text(const std::filesystem::path& path, const std::string& text) {
  std::ofstream(path, std::ios::binary) << text;
}

}  // namespace switchyard::tests
