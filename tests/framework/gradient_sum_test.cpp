#include "kernels/gradient_sum.hpp"

#include "kernels/row_list.hpp"
#include "support/support.hpp"

namespace switchyard::tests {
namespace {

using namespace detail;

class GradientSum : public testing::Test {
 protected:
  static Value table() {
    Value value;
    value.set_shape({3, 2});
    return value;
  }
  Value dense(const std::vector<float>& values) {
    Value value = table();
    allocate_value(value, arena);
    std::ranges::copy(values, value.as<float>());
    return value;
  }
  Value rows(const std::vector<Index>& ids, const std::vector<float>& values) {
    Value value = table();
    RowList::make(value, std::ssize(ids), value.bytes() / value.shape[0], arena)
        .append(ids.data(), values.data(), std::ssize(ids));
    return value;
  }
  static std::vector<float> whole(const Value& value) {
    if (value.form == Form::dense) return {value.as<float>(), value.as<float>() + value.size};
    std::vector<float> sums(value.size);
    const RowList& list = RowList::in(value);
    for (Index i = 0; i < 2 * list.count; ++i)
      sums[2 * list.ids[i / 2] + i % 2] += reinterpret_cast<const float*>(list.values)[i];
    return sums;
  }

  Arena arena{true};
};

TEST_F(GradientSum, TakesAnyMixOfFormsAndLeavesItsPartsAlone) {
  const std::array parts{dense({1, 2, 3, 4, 5, 6}), rows({2, 0, 2}, {10, 20, 30, 40, 50, 60})};
  const std::array<std::vector<float>, 2> values{{{1, 2, 3, 4, 5, 6}, {30, 40, 0, 0, 60, 80}}};
  for (int mix = 0; mix < 16; ++mix) {
    Value sum;
    std::vector<float> want(6);
    for (int term = 0; term < 4; ++term) {
      const int kind = mix >> term & 1;
      add_gradient(sum, parts[kind], arena);
      add_gradient(sum, table(), arena);  // Absent.
      std::ranges::transform(want, values[kind], want.begin(), std::plus());
      EXPECT_EQ(whole(sum), want) << mix;
    }
    EXPECT_EQ(sum.form, mix == 15 ? Form::rows : Form::dense);
    release_value(sum);
    for (const int kind : {0, 1}) {
      EXPECT_EQ(whole(parts[kind]), values[kind]);
      EXPECT_TRUE(Arena::is_unique(parts[kind].block));
    }
  }
}

TEST_F(GradientSum, SeldomMoves) {
  for (const auto& [part, most_moves] :
       {std::pair(dense({0, 0, 1, 2, 0, 0}), 2), std::pair(rows({1}, {1, 2}), 11)}) {
    Value sum;
    int moves = 0;
    for (int turn = 0; turn < 1000; ++turn) {
      const void* before = sum.data;
      add_gradient(sum, part, arena);
      if (sum.data != before) ++moves;
    }
    EXPECT_EQ(whole(sum), (std::vector<float>{0, 0, 1000, 2000, 0, 0}));
    EXPECT_LE(moves, most_moves);
  }
}

}  // namespace
}  // namespace switchyard::tests
