// Sums with more terms than float32 can count, and axes longer than int32 can.
#include <sys/mman.h>
#include <sys/resource.h>

#include <cstring>
#include <switchyard/layers/convolution.hpp>
#include <switchyard/layers/recurrent.hpp>

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

constexpr std::int64_t many = 20'000'000;

// `pattern`, over and over.
Array repeated(const std::vector<float>& pattern, const Shape& shape) {
  Array array = Array::zeros(shape);
  float* values = array.mutable_values<float>().data();
  std::ranges::copy(pattern, values);
  for (std::int64_t done = std::ssize(pattern); done < array.size(); done *= 2)
    std::copy_n(values, std::min(done, array.size() - done), values + done);
  return array;
}

TEST(LongSums, SumAndMeanHoldAlongAnyAxis) {
  const Tensor x = Input({2});
  const Model model(x, {ops::sum(x, 0), ops::mean(x, 0), ops::mean(x), ops::var(x, 0)});
  const Outputs got = model.predict_on_batch(repeated({0.1F, 1, 0.3F, 1}, {many, 2}));
  EXPECT_TRUE(near(got[0], floats({0.2 * many, many})));
  EXPECT_TRUE(near(got[1], floats({0.2F, 1}), 1e-6));
  EXPECT_TRUE(near(got[2], 0.6F, 1e-6));
  EXPECT_TRUE(near(got[3], floats({0.01F, 0}), 1e-7));
}

// The mean over many rows is the mean over the few that they repeat.
void expect_as_on_few_rows(const std::function<Layer()>& make, const Shape& row, const Shape& few,
                           const Shape& all) {
  const auto trained = [&](const Shape& shape) {
    set_random_seed(2);
    const Tensor x = Input({.shape = row});
    const Layer layer = make();
    const Model model(x, layer(x));
    model.compile(
        {.loss = [](const Tensor& y_true, const Tensor& y) { return ops::square(y - y_true); }});
    const Array data = repeated({10.1F, 12.3F, 9.2F, 7.7F}, shape);
    const Gradients gradients = model.gradients(data, repeated({0.3F, -1, 2, 0.9F}, shape));
    model.update_statistics(data);
    std::vector<Array> results;
    for (const Variable& weight : layer.weights())
      results.push_back(gradients.contains(weight) ? gradients.at(weight) : weight.value());
    return results;
  };
  const std::vector<Array> want = trained(few), got = trained(all);
  for (std::size_t i = 0; i < want.size(); ++i)
    EXPECT_TRUE(near_gradient(got[i], want[i], 2e-5)) << i;
}

TEST(LongSums, BatchNormalizationKeepsItsStatisticsAndGradients) {
  expect_as_on_few_rows([] { return BatchNormalization({.momentum = 0}); }, {1}, {4, 1}, {many, 1});
}

TEST(LongSums, LayerNormalizationKeepsItsGradients) {
  expect_as_on_few_rows([] { return LayerNormalization(); }, {4}, {1, 4}, {many / 4, 4});
}

TEST(LongSums, DenseKeepsItsGradients) {
  expect_as_on_few_rows([] { return Dense(1); }, {1}, {4, 1}, {many, 1});
}

TEST(LongSums, LayerNormalizationAndSoftmaxHoldAlongALongRow) {
  const Tensor x = Input({many});
  const Tensor normalized = LayerNormalization({.epsilon = 0, .center = false, .scale = false})(x);
  const Model model(x, {ops::max(normalized), ops::sum(ops::softmax(x))});
  const Outputs got = model.predict_on_batch(repeated({1.1F, 3.1F}, {1, many}));
  EXPECT_TRUE(near(got[0], 1.0F));
  EXPECT_TRUE(near(got[1], 1.0F));
}

TEST(LongSums, ConvolutionsAndRecurrentLayersKeepTheirBiasGradients) {
  constexpr std::int64_t steps = 100;
  for (const Layer& layer : std::vector<Layer>{Conv1D(1, 1, {.kernel_initializer = "zeros"}),
                                               SimpleRNN(1, {.kernel_initializer = "zeros",
                                                            .recurrent_initializer = "zeros",
                                                            .return_sequences = true})}) {
    const Tensor x = Input({steps, 1});
    const Tensor y = layer(x);
    const Model model(x, ops::gradients(y * 0.1, {layer.weights().back()}));
    EXPECT_TRUE(near_gradient(model.predict_on_batch(Array::zeros({many / steps, steps, 1})),
                              floats({0.1 * many})));
  }
}

long peak_resident_kib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

TEST(LongAxes, BytesAreReducedWhereTheyLie) {
  constexpr std::int64_t size = (std::int64_t{1} << 31) + 10;
  // Pages that are only read take no memory.
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  auto* bytes = static_cast<std::uint8_t*>(memory);
  bytes[3] = 2;
  bytes[size - 1] = 7;
  const Array data = Array::borrow(bytes, {1, size});
  const Tensor x = Input({.shape = {None}, .dtype = uint8});
  const long before = peak_resident_kib();
  const Outputs got = Model(x, {ops::max(x, 1), ops::sum(x, 1)}).predict_on_batch(data);
  EXPECT_EQ(got[0].item<int>(), 7);
  EXPECT_EQ(got[1].item<int>(), 9);
  EXPECT_LT(peak_resident_kib() - before, size / 1024 / 4);
  for (const Tensor& positions : {ops::argmax(x, 1), ops::argmin(x), ops::top_k(x, 1).indices})
    EXPECT_TRUE(refuses([&] { (void)Model(x, positions).predict_on_batch(data); }, {"fit int32"}));
  munmap(memory, size);
}

TEST(LongAxes, ACountThatDoesNotFitIsRefused) {
  const Tensor x = Input({.shape = {None}, .dtype = uint8});
  const Model model(x, ops::sum(x, 1));
  constexpr int most = std::numeric_limits<int>::max() / 255;
  Array data = Array::zeros({1, most + 1}, uint8);
  std::memset(data.mutable_data(), 255, most);
  EXPECT_EQ(model.predict_on_batch(data).item<int>(), most * 255);
  data.mutable_values<std::uint8_t>().back() = 255;
  EXPECT_TRUE(refuses([&] { (void)model.predict_on_batch(data); }, {"sum", "does not fit int32"}));
}

}  // namespace
}  // namespace switchyard::tests
