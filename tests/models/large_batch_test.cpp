#include <switchyard/layers/embedding.hpp>

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

using namespace layers;

Model wide_text_model() {
  const Tensor ids = Input({.shape = {300}, .dtype = int32});
  Tensor x = Dense(256, "gelu")(Embedding(20, 64)(ids));
  x = Dense(8)(Dense(256, "relu")(x));
  return {ids, Flatten()(x)};
}

TEST(LargeBatch, EachRowIsWhatItIsAloneOnAnyThreads) {
  const Model model = wide_text_model();
  const Array ids = labels({11, 300}, 20);
  for (const int threads : {1, 2, 3}) {
    Predictor predictor = model.predictor({.max_batch_size = 11, .threads = threads});
    std::ranges::copy(ids.values<std::int32_t>(), predictor.input<std::int32_t>(0).begin());
    for (const std::int64_t rows : {11, 4, 1}) {
      predictor.run(rows);
      for (std::int64_t row = 0; row < rows; ++row) {
        const auto got = predictor.output<float>(0).subspan(row * 2400, 2400);
        EXPECT_TRUE(near(floats({got.begin(), got.end()}, {1, 2400}),
                         model.predict(ids.rows(row, row + 1))));
      }
    }
  }
}

TEST(LargeBatch, AnActivationBetweenLargeAndSmallWeightsIsAppliedOnce) {
  const Tensor x = Input({8});
  const Tensor waves = ops::reshape(ops::sin(Dense(40'000)(x) * 50), {-1, 5000, 8});
  const Array rows = noise({8, 8});
  const Model model(x, Dense(8)(Dense(8, "relu")(waves)));
  Array want;
  on_reference_path([&] { want = Model(x, model.outputs()).predict(rows); });
  EXPECT_TRUE(near(model.predict(rows), want));
}

TEST(LargeBatch, AnErrorInOneRowLeavesTheModelUsable) {
  const Model model = wide_text_model();
  Array ids = labels({8, 300}, 20);
  const Array before = model.predict(ids);
  const std::int32_t id = std::exchange(ids.mutable_values<std::int32_t>()[6 * 300], 77);
  EXPECT_TRUE(refuses([&] { (void)model.predict(ids); }, {"77"}));
  ids.mutable_values<std::int32_t>()[6 * 300] = id;
  EXPECT_TRUE(near(model.predict(ids), before, 0));
}

}  // namespace
}  // namespace switchyard::tests
