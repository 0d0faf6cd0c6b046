#include <switchyard/xtensor.hpp>

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

using Floats = xt::xarray<float>;

static_assert(std::is_same_v<std::decay_t<decltype(xt::eval(Floats() + Floats()))>, Floats>);

TEST(Array, TakesAnyXtensorLayout) {
  const Floats rows = {{1, 2, 3}, {4, 5, 6}};
  const xt::xarray<float, xt::layout_type::column_major> columns = rows;
  const auto transposed = xt::transpose(rows);
  const auto stepped = xt::view(rows, xt::all(), xt::range(0, 3, 2));
  const Array flat = floats({1, 2, 3, 4, 5, 6}, {2, 3});
  EXPECT_TRUE(near(Feed(columns).entries()[0].values, flat));
  EXPECT_TRUE(near(Feed(transposed).entries()[0].values, floats({1, 4, 2, 5, 3, 6}, {3, 2})));
  EXPECT_TRUE(near(Feed(stepped).entries()[0].values, floats({1, 3, 4, 6}, {2, 2})));
  EXPECT_EQ(Feed(rows).entries()[0].values.data(), rows.data());
  EXPECT_NE(Array(rows).data(), rows.data());
  EXPECT_EQ(flat.as<float>(), rows);
  EXPECT_EQ(flat.view<float>().data(), flat.data());
}

TEST(Array, RefusesWhatWouldMisread) {
  const Array values = floats({1.5, 2});
  EXPECT_TRUE(refuses([&] { (void)values.values<int>(); }, {"float32", "int32"}));
  EXPECT_TRUE(refuses([&] { (void)values.astype(int32); }, {"1.5"}));
  EXPECT_TRUE(refuses([&] { (void)values.item<float>(); }, {"(2,)"}));
  EXPECT_TRUE(refuses([&] { (void)values.reshape({3}); }, {"2 values", "(3,)"}));
  EXPECT_TRUE(refuses([&] { Array::borrow(values.values<float>().data(), {2}).mutable_data(); },
                      {"read-only"}));
  EXPECT_TRUE(refuses([] { (void)Array::zeros({1 << 30, 1 << 30}); }, {"too large"}));
}

TEST(Shape, AnUnknownDimensionIsNoNumber) {
  const Shape shape = Input({4}).shape();
  EXPECT_EQ(to_string(shape), "(None, 4)");
  EXPECT_EQ(shape[-1], 4);
  EXPECT_TRUE(refuses([&] { (void)static_cast<std::int64_t>(shape[0]); }, {"None", "ops::shape"}));
  EXPECT_TRUE(refuses([] { (void)Shape{-1}; }, {"sy::None"}));
  EXPECT_TRUE(refuses([] { Input({.name = "x"}); }, {"exactly one"}));
}

}  // namespace
}  // namespace switchyard::tests
