#include <switchyard/layers/attention.hpp>
#include <switchyard/layers/sequences.hpp>

#include "layers/layer_cases.hpp"

namespace switchyard::tests {
namespace {

const AddLayerCases attention_cases([] {
  return std::vector<LayerCase>{
      {[] { return MultiHeadAttention(2, 3); }, {{4, 5}, {3, 2}}, {4, 5}},
      {[] {
         return MultiHeadAttention(2, 3,
                                   {.value_dim = 4,
                                    .dropout = 0.2,
                                    .output_shape = {2, 3},
                                    .sliding_window = 2,
                                    .activity_regularizer = "l2",
                                    .use_gate = true});
       },
       {{4, 5}, {3, 2}, {3, 6}},
       {4, 2, 3}},
      {[] { return MultiHeadAttention(2, 2); }, {{2, 3, 4}, {3, 2, 4}}, {2, 3, 4}},
      {[] { return MultiHeadAttention(2, 2, {.attention_axes = {-2}}); },
       {{2, 3, 4}, {2, 5, 4}},
       {2, 3, 4}},
  };
});

// With zero query and key kernels, attention is the mean of the values that a query may see.
std::vector<double> averaged(const Tensor& x, const Tensor& seen, const CallOptions& call,
                             MultiHeadAttentionOptions options = {}) {
  options.use_bias = false;
  const MultiHeadAttention layer(1, 1, options);
  const Model model(x, layer.call({seen, seen}, call)[0]);
  const Array zero = floats({0}, {1, 1, 1});
  const Array one = floats({1}, {1, 1, 1});
  layer.set_weights({zero, zero, one, one});
  return values_of(model.predict(floats({2, 0, 4, 6}, {1, 4, 1})));
}

TEST(MultiHeadAttention, AttendsWhereEveryMaskAllows) {
  using Values = std::vector<double>;
  const Tensor x = Input({None, 1});
  const Tensor steps = ops::squeeze(x, 2);
  EXPECT_EQ(averaged(x, x, {}), (Values{3, 3, 3, 3}));
  EXPECT_EQ(averaged(x, x, {.use_causal_mask = true}), (Values{2, 1, 2, 3}));
  EXPECT_EQ(averaged(x, x, {.value_mask = steps > 3}), (Values{5, 5, 5, 5}));
  EXPECT_EQ(averaged(x, x, {.key_mask = steps < 3}), (Values{1, 1, 1, 1}));
  EXPECT_EQ(averaged(x, x, {.attention_mask = ops::expand_dims(steps, 1) == x}),
            (Values{2, 0, 4, 6}));
  EXPECT_EQ(averaged(x, x, {.use_causal_mask = true}, {.sliding_window = 2}), (Values{2, 1, 2, 5}));
  // A masked query averages all values, or none if the scores are returned.
  EXPECT_EQ(averaged(x, Masking()(x), {.use_causal_mask = true}), (Values{2, 3, 3, 4}));
  EXPECT_EQ(averaged(x, Masking()(x), {.return_attention_scores = true}), (Values{4, 0, 4, 4}));
}

TEST(MultiHeadAttention, ScalesScoresByTheRootOfKeyDim) {
  const Tensor x = Input({2, 1});
  const MultiHeadAttention layer(1, 4, {.use_bias = false, .kernel_initializer = "ones"});
  const Model model(x, layer.call({x, x}, {.return_attention_scores = true})[1]);
  const float far = 1 / (1 + std::exp(2.0F));
  EXPECT_TRUE(near(model.predict(floats({0, 1}, {1, 2, 1})),
                   floats({0.5, 0.5, far, 1 - far}, {1, 1, 2, 2})));
}

TEST(MultiHeadAttention, NamesWhatDoesNotFit) {
  const Tensor x = Input({4, 2});
  EXPECT_TRUE(refuses([&] { (void)MultiHeadAttention(1, 2)(x); }, {"query", "value"}));
  EXPECT_TRUE(refuses(
      [&] {
        (void)MultiHeadAttention(1, 2)(x, x, Input({3, 2}));
      },
      {"same steps"}));
  EXPECT_TRUE(refuses([] { (void)MultiHeadAttention(0, 2); }, {"num_heads"}));
  EXPECT_TRUE(refuses([&] { (void)MultiHeadAttention(1, 2, {.attention_axes = {2}})(x, x); },
                      {"attention_axes"}));
}

}  // namespace
}  // namespace switchyard::tests
