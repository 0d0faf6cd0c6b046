#include <switchyard/layers/attention.hpp>
#include <switchyard/layers/recurrent.hpp>
#include <switchyard/layers/sequences.hpp>
#include <switchyard/saving.hpp>

#include "saved_files.hpp"

namespace switchyard::tests {
namespace {

TEST(SequenceFiles, EachWayOfGivingStatesAndMasksRoundTrips) {
  const Tensor x = Input({None, 1});
  const Tensor h = Input({2});
  const Tensor masked = Masking()(x);
  const std::vector<Array> data{floats({1, 0, 2, 0, 3, 0}, {2, 3, 1}), noise({2, 2})};
  const Tensor routed = SwitchCase({GRU(2, {.return_sequences = true}), TimeDistributed(Dense(2))})(
      ops::argmax(h, 1), masked);
  for (const Tensor& y : {GRU(2)(x, h), GRU(2)(masked, h), GRU(2)(masked, {.initial_state = {h}}),
                          Bidirectional(SimpleRNN(2))(masked, h, h), LSTM(2)(routed),
                          MultiHeadAttention(2, 2, {.use_gate = true})(
                              {masked, masked}, {.use_causal_mask = true})}) {
    const Model model({x, h}, y);
    EXPECT_TRUE(near(reloaded(model).predict(data), model.predict(data), 0));
  }
}

TEST(SequenceFiles, AStatefulModelStillCarriesItsStates) {
  const Sequential model(
      {Input({.batch_shape = {2, 3, 1}}), Bidirectional(LSTM(2, {.stateful = true}))});
  const Model copy = reloaded(model);
  const Array x = noise({2, 3, 1});
  const Array first = model.predict(x);
  EXPECT_TRUE(near(copy.predict(x), first, 0));
  const Array second = model.predict(x);
  EXPECT_FALSE(near(second, first));
  EXPECT_TRUE(near(copy.predict(x), second, 0));
}

}  // namespace
}  // namespace switchyard::tests
