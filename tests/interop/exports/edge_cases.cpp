#include <limits>
#include <switchyard/layers.hpp>

#include "core/fail.hpp"
#include "interop/exports/cases.hpp"

namespace switchyard::tests::onnx_cases {
namespace {

namespace fs = std::filesystem;

Tensor vector_input(DType dtype) { return Input({.shape = Shape{}, .dtype = dtype}); }

// Every pair of these values, as two vectors.
template <class T>
Arrays pairs_of(const std::vector<T>& lefts, const std::vector<T>& rights) {
  std::vector<T> a, b;
  for (const T left : lefts) {
    a.insert(a.end(), rights.size(), left);
    b.insert(b.end(), rights.begin(), rights.end());
  }
  return {Array::from(a, {a.size()}), Array::from(b, {b.size()})};
}

Tensors casts_of(const Tensor& x) {
  Tensors casts;
  for (const DType dtype : {boolean, uint8, int32, int64, float32, float64})
    casts.push_back(ops::cast(x, dtype));
  return casts;
}

template <class T>
void write_integers(const fs::path& out) {
  using Limits = std::numeric_limits<T>;
  const DType dtype = dtype_of<T>;
  // The last has the top bit of its lower half set.
  const std::vector<T> divisors{
      Limits::min(), -7, -2, -1, 1, 2, 3, 7, Limits::max(), (T{1} << (4 * sizeof(T) - 1)) + 7};
  std::vector<T> values = divisors;
  values.push_back(0);
  const Tensor a = vector_input(dtype), b = vector_input(dtype);
  const Tensor both = ops::stack({a, b, b, b, b, b, b, b, a}, 1);
  Tensors results{ops::floor_divide(a, b),
                  a % b,
                  a % 5,
                  a % -5,
                  ops::floor_divide(a, -3),
                  a + b,
                  a * b,
                  -a,
                  ops::abs(a),
                  ops::sign(a),
                  ops::square(a),
                  ops::maximum(a, b),
                  ops::minimum(a, b),
                  a < b,
                  a == b,
                  a >= b,
                  ops::power(a, 3),
                  ops::power(a, b % 40),
                  ops::max(both, 1),
                  ops::min(both, 1, true),
                  ops::max(both),
                  ops::sum(both, 1),
                  ops::prod(both, 1),
                  ops::cumsum(both, 1),
                  ops::argmax(both, 1),
                  ops::argmin(both, 1),
                  ops::argsort(both, 1),
                  ops::top_k(both, 3).indices,
                  ops::isfinite(a),
                  ops::isnan(a),
                  !a,
                  ops::logical_xor(a, b)};
  std::ranges::copy(casts_of(a), std::back_inserter(results));
  write_case(out / fmt::format("edge_{}", dtype), Model({a, b}, results),
             {pairs_of(values, divisors), pairs_of<T>({1, 2}, {1, 0})}, "division by zero");
  write_case(out / fmt::format("edge_{}_power", dtype), Model({a, b}, ops::power(a, b)),
             {pairs_of<T>({0, 2}, {0, 3}), pairs_of<T>({2}, {1, -1}), pairs_of<T>({}, {})},
             "negative power");
}

void write_narrow_dtypes(const fs::path& out) {
  for (const DType dtype : {boolean, uint8}) {
    const Tensor a = Input({.shape = {4}, .dtype = dtype}),
                 b = Input({.shape = {4}, .dtype = dtype});
    Tensors results{a + b,
                    a - b,
                    a < b,
                    a != b,
                    a & b,
                    ops::where(a, a, b),
                    ops::max(a, 1),
                    ops::min(a, 1),
                    ops::sum(a, 1),
                    ops::any(a, 1),
                    ops::all(a, 0),
                    ops::argmax(a, 1),
                    ops::argsort(a, 1),
                    ops::pad(a, {{0, 0}, {1, 2}}, 1),
                    ops::flip(a, 1),
                    ops::concatenate({a, b}, 1),
                    ops::transpose(a),
                    ops::zeros_like(a),
                    ops::take(a, ops::cast(ops::cast(b, int32) % 4, uint8), 1),
                    ops::cond(
                        ops::take(a, 0, 1) > 0, [&] { return a; }, [&] { return b; })};
    std::ranges::copy(casts_of(a), std::back_inserter(results));
    const int bound = dtype == boolean ? 2 : 256;
    write_case(out / fmt::format("edge_{}", dtype), Model({a, b}, results),
               {{labels({9, 4}, bound, 1).astype(dtype), labels({9, 4}, bound, 2).astype(dtype)},
                {Array::zeros({0, 4}, dtype), Array::zeros({0, 4}, dtype)}});
  }
}

template <class T>
void write_reals(const fs::path& out) {
  using Limits = std::numeric_limits<T>;
  const std::vector<T> values{-Limits::infinity(),
                              -3e19F,
                              -3e9F,
                              -300,
                              -7,
                              -2.5,
                              -1,
                              -0.5,
                              0,
                              1e-9F,
                              0.5,
                              1,
                              1.5,
                              7,
                              255.5,
                              3e9F,
                              3e19F,
                              Limits::infinity(),
                              Limits::quiet_NaN()};
  const Tensor a = vector_input(dtype_of<T>), b = vector_input(dtype_of<T>);
  const Tensor both = ops::stack({a, b, b, b, b, b, b, b, a}, 1);
  const Tensor tiny = ops::clip(a, -1, 1) * 1e-12;
  Tensors results{ops::floor_divide(a, b),
                  a % b,
                  ops::maximum(a, b),
                  ops::minimum(a, b),
                  a <= b,
                  a >= b,
                  a != b,
                  ops::max(both, 1),
                  ops::min(both, 1),
                  ops::argmax(both, 1),
                  ops::argmin(both, 1),
                  ops::argsort(both, 1),
                  ops::top_k(both, 3).indices,
                  ops::where(a < 1, a, b),
                  ops::expm1(tiny) * 1e12,
                  ops::log1p(tiny) * 1e12};
  for (const auto function :
       {ops::erf, ops::expm1, ops::log1p, ops::arctan, ops::softplus, ops::sinh, ops::cosh,
        ops::sign, ops::round, ops::relu, ops::tanh, ops::sigmoid, ops::isfinite, ops::logical_not})
    results.push_back(function(a));
  std::ranges::copy(casts_of(a), std::back_inserter(results));
  write_case(out / fmt::format("edge_{}", dtype_of<T>), Model({a, b}, results),
             {pairs_of(values, values)});
}

void write_free_lengths(const fs::path& out) {
  const Tensor x = Input({None, 3});
  Tensors results{ops::mean(x, 1),
                  ops::sum(x, 1),
                  ops::prod(x, 1),
                  ops::all(x > -1, 1),
                  ops::softmax(x, 1),
                  ops::cumsum(x, 1),
                  ops::argsort(x, 1),
                  ops::roll(x, 2, 1),
                  ops::matmul(ops::constant(noise({2, 3})), ops::transpose(x, {0, 2, 1})),
                  ops::reshape(x, {ops::shape(x)[0], -1}),
                  ops::reshape(x, {-1, 3}),
                  ops::reverse_sequence(x, ops::sum(ops::take(x, 0, 2) > 0.5, 1)),
                  LayerNormalization()(ops::round(x * 4) * 0.75 + 3072)};
  for (const int step : {-2, -1, 1, 3}) {
    for (const std::optional<std::int64_t> start :
         {std::optional<int>(), {-9}, {-2}, {0}, {2}, {9}}) {
      for (const std::optional<std::int64_t> stop : {std::optional<int>(), {-9}, {-1}, {1}, {9}})
        results.push_back(ops::slice(x, {{}, {start, stop, step}}));
    }
  }
  std::vector<Arrays> feeds;
  for (const Shape& shape : {Shape{4, 5, 3}, Shape{2, 1, 3}, Shape{2, 0, 3}, Shape{0, 4, 3}})
    feeds.push_back({noise(shape)});
  write_case(out / "edge_lengths", Model(x, results), feeds);
}

// ONNX Runtime moves padding into the windows after it, and rewrites what surrounds a product.
void write_fusions(const fs::path& out) {
  const Tensor x = Input({6, 5, 2});
  const auto padded = [&] { return ZeroPadding2D(1)(Conv2D(16, 1)(x) - 3); };
  Tensors results;
  for (const char* padding : {"valid", "same"}) {
    results.push_back(Conv2D(16, 1)(MaxPooling2D(3, {.strides = 2, .padding = padding})(padded())));
    results.push_back(
        Conv2D(16, 1)(AveragePooling2D(3, {.strides = 2, .padding = padding})(padded())));
    results.push_back(Conv2D(16, 3, {.strides = 2, .padding = padding})(padded()));
  }
  results.push_back(GlobalMaxPooling2D()(padded()));
  results.push_back(GlobalAveragePooling2D()(padded()));
  write_case(out / "edge_padding", Model(x, results),
             {{noise({2, 6, 5, 2})}, {noise({0, 6, 5, 2})}});
  for (const DType dtype : {float32, float64}) {
    const Tensor a = Input({.shape = {3}, .dtype = dtype});
    const Tensor w = ops::constant(noise({3, 3}, 2, dtype)),
                 bias = ops::constant(noise({3}, 3, dtype));
    const Tensor centered = a - ops::mean(a, -1, true);
    write_case(
        out / fmt::format("edge_products_{}", dtype),
        Model(a,
              {ops::matmul(ops::transpose(a), a), ops::matmul(ops::transpose(a * 2), a * 3) + bias,
               ops::matmul(a * 0.1, w) / 3, ops::relu(ops::matmul(a, w) + bias), ops::silu(a),
               ops::gelu(a + bias), ops::gelu(a, true),
               centered / ops::sqrt(ops::mean(ops::power(centered, 2), -1, true) + 1e-3) * bias +
                   bias}),
        {{noise({4, 3}, 1, dtype)}, {noise({0, 3}, 1, dtype)}});
  }
}

void write_free_images(const fs::path& out) {
  const Tensor x = Input({None, None, 2});
  Tensors results{MaxPooling2D(3, {.strides = 2})(ZeroPadding2D(1)(x - 3)),
                  AveragePooling2D(3, {.strides = 2})(ZeroPadding2D(1)(x))};
  for (const int size : {1, 2, 3, 4}) {
    for (const int stride : {1, 2, 3}) {
      results.push_back(Conv2D(3, size, {.strides = stride, .padding = "same"})(x));
      results.push_back(MaxPooling2D(size, {.strides = stride, .padding = "same"})(x - 3));
      results.push_back(AveragePooling2D(size, {.strides = stride, .padding = "same"})(x));
      for (const char* padding : {"same", "valid"})
        results.push_back(Conv2DTranspose(3, size, {.strides = stride, .padding = padding})(x));
    }
    results.push_back(Conv2D(3, size, {.padding = "same", .dilation_rate = 2})(x));
    results.push_back(
        ops::conv(ops::take(x, 0, 1), ops::constant(noise({size, 2, 3})), 2, "causal"));
  }
  std::vector<Arrays> feeds;
  for (const Shape& shape : {Shape{2, 7, 6, 2}, Shape{1, 1, 2, 2}, Shape{0, 5, 8, 2}})
    feeds.push_back({noise(shape)});
  write_case(out / "edge_images", Model(x, results), feeds);
}

// Masks with holes, rows that are all padding, and activations that ONNX's own ops have and lack.
void write_recurrent_layers(const fs::path& out) {
  const Tensor ids = Input({.shape = {None}, .dtype = int32}), state = Input({3});
  Tensors results;
  const auto add = [&](const Layer& layer, const Tensor& x, const Tensors& first) {
    std::ranges::copy(layer.call({x}, {.initial_state = first}), std::back_inserter(results));
  };
  for (const bool masks : {false, true}) {
    const Tensor x =
        Embedding(3, 4, {.embeddings_initializer = "he_normal", .mask_zero = masks})(ids);
    for (const char* name : {"tanh", "relu", "keras2_hard_sigmoid", "softsign"}) {
      for (const bool flag : {false, true}) {
        const char* gate = flag ? "keras2_hard_sigmoid" : "sigmoid";
        add(LSTM(3, {.activation = name,
                     .recurrent_activation = gate,
                     .return_sequences = flag,
                     .return_state = true,
                     .go_backwards = !flag}),
            x, {state, state * 2});
        add(GRU(3, {.activation = name,
                    .recurrent_activation = gate,
                    .bias_initializer = "he_normal",
                    .return_sequences = !flag,
                    .return_state = true,
                    .reset_after = flag}),
            x, {state});
        add(SimpleRNN(3, {.activation = name,
                          .return_sequences = flag,
                          .return_state = true,
                          .go_backwards = flag}),
            x, {state});
      }
    }
    add(Bidirectional(GRU(3, {.return_sequences = true})), x, {});
  }
  std::vector<Arrays> feeds{{ints({0, 0, 0, 0, 1, 0, 2, 0, 0, 2, 1, 1}, {3, 4}), noise({3, 3})}};
  for (const auto& [rows, steps] : {std::pair{6, 40}, {2, 1}, {2, 0}, {0, 3}})
    feeds.push_back({labels({rows, steps}, 3), noise({rows, 3})});
  write_case(out / "edge_recurrent", Model({ids, state}, results), feeds);
}

// Only the moments of draws can be compared.
void write_draws(const fs::path& out) {
  const Tensor x = Input({1000});
  const Tensor normal = ops::random_normal(ops::shape(x), float32, 3);
  const Tensor uniform = ops::random_uniform(ops::shape(x), float64);
  const Tensor dropped = Dropout(0.25)(ops::ones_like(x), {.training = true});
  Tensors moments;
  for (const Tensor& draws :
       {normal, uniform * 6, dropped * 3, normal * ops::random_normal(ops::shape(x), float32, 3)}) {
    moments.push_back(ops::round(ops::mean(draws) * 4));
    moments.push_back(ops::round(ops::var(draws) * 4));
  }
  write_case(out / "edge_draws", Model(x, moments), {{noise({200, 1000})}});
}

}  // namespace

void write_edge_cases(const fs::path& out) {
  for (const auto write :
       {write_integers<std::int32_t>, write_integers<std::int64_t>, write_narrow_dtypes,
        write_reals<float>, write_reals<double>, write_free_lengths, write_fusions,
        write_free_images, write_recurrent_layers, write_draws})
    write(out);
}

}  // namespace switchyard::tests::onnx_cases
