#include <set>

#include "compiler/compile.hpp"
#include "framework/planned_case.hpp"
#include "graph/edit.hpp"
#include "ops/registry.hpp"
#include "passes/lowering.hpp"

namespace switchyard::tests {
namespace {

using namespace detail;
using Mode = PlannedCase::Mode;

void check_values(const OpCase& c) {
  for (const DType dtype : {float32, float64}) {
    const std::vector<Array> arrays = inputs_as(c, dtype);
    on_reference_path([&] {
      EXPECT_TRUE(near(PlannedCase(c, arrays, Mode::value).run(arrays).value, *c.expected))
          << to_string(dtype);
    });
  }
}

// Gradients that all but cancel are compared on the scale of the case's largest.
double least_gradient_scale(const std::vector<Array>& gradients) {
  double largest = 0;
  for (const Array& gradient : gradients) largest = std::max(largest, largest_magnitude(gradient));
  return largest / 100;
}

void check_gradients(const OpCase& c) {
  constexpr double step = 1e-6;
  std::vector<Array> arrays = inputs_as(c, float64);
  PlannedCase planned(c, arrays, Mode::gradients);
  const PlannedCase::Results results = planned.run(arrays);
  // What rounding the sum leaves of a difference over that step.
  const double noise = 1e-15 * (1 + std::abs(results.sum.item<double>())) / step;
  auto gradient = results.gradients.begin();
  for (Array& array : arrays) {
    if (!is_real(array.dtype())) continue;
    SCOPED_TRACE("gradient " + std::to_string(gradient - results.gradients.begin()));
    ASSERT_EQ(gradient->shape(), array.shape());
    const double scale =
        std::max(largest_magnitude(*gradient), least_gradient_scale(results.gradients));
    for (Index i = 0; i < array.size(); i += (array.size() / c.probes) | 1) {
      double& value = array.mutable_values<double>()[i];
      const double original = std::exchange(value, value + step);
      const auto above = planned.run(arrays).sum.item<double>();
      value = original - step;
      const double slope = (above - planned.run(arrays).sum.item<double>()) / (2 * step);
      value = original;
      ASSERT_NEAR(gradient->values<double>()[i], slope,
                  std::min(1e-6 * scale + noise, 1e-5 * (1 + std::abs(slope))))
          << "element " << i;
    }
    ++gradient;
  }
}

void check_tuned(const OpCase& c) {
  // float32 sums of up to a few thousand terms, in another order.
  constexpr double tolerance = 1e-4;
  std::vector<std::vector<Array>> feeds{inputs_as(c, float32)};
  for (Index rows = 0; rows < 2 && c.batched > 0; ++rows) {
    feeds.push_back(feeds[0]);
    for (int i = 0; i < c.batched; ++i) feeds.back()[i] = feeds[0][i].rows(0, rows);
  }
  std::vector<PlannedCase::Results> references;
  on_reference_path([&] {
    PlannedCase reference(c, feeds[0], PlannedCase::fullest_mode(c));
    for (const auto& feed : feeds) references.push_back(reference.run(feed));
  });
  for_each_simd_target([&] {
    PlannedCase tuned(c, feeds[0], PlannedCase::fullest_mode(c));
    PlannedCase frozen(c, feeds[0], Mode::value_with_constant_weights);
    for (std::size_t f = 0; f < feeds.size(); ++f) {
      SCOPED_TRACE("feed " + std::to_string(f));
      const PlannedCase::Results& want = references[f];
      const PlannedCase::Results got = tuned.run(feeds[f]);
      EXPECT_TRUE(near(got.value, want.value, tolerance));
      for (std::size_t i = 0; i < got.gradients.size(); ++i) {
        EXPECT_TRUE(near(got.gradients[i], want.gradients[i], tolerance)) << "gradient " << i;
        EXPECT_TRUE(near_gradient(got.gradients[i], want.gradients[i], tolerance,
                                  least_gradient_scale(want.gradients)))
            << "gradient " << i;
      }
      EXPECT_TRUE(near(frozen.run(feeds[f]).value, want.value, tolerance))
          << "with constant weights";
    }
  });
}

TEST(OpTable, Values) {
  for_each_case([](const OpCase& c) {
    if (c.expected) check_values(c);
  });
}

TEST(OpTable, GradientsMatchFiniteDifferences) {
  for_each_case([](const OpCase& c) {
    if (!c.differentiable) return;
    check_gradients(c);
    on_reference_path([&] { check_gradients(c); });
  });
}

TEST(OpTable, TunedMatchesGeneralOnEveryTarget) { for_each_case(check_tuned); }

TEST(OpTable, FusedOpsEqualTheirPrimitives) {
  std::set<const OpDef*> seen;
  const Edit decompose = [&](const Node& node, const Tensors& inputs) {
    if (node.op->decompose == nullptr) return Tensors();
    Tensors primitives = node.op->decompose(inputs, node.attributes);
    if (!primitives.empty()) seen.insert(node.op);
    return primitives;
  };
  const auto check = [&](const OpCase& c, Mode mode, DType dtype, double tolerance) {
    const std::vector<Array> arrays = inputs_as(c, dtype);
    const Function fused = PlannedCase(c, arrays, mode).plan().graph;
    const Function plain = edited_throughout(Ordering(fused), decompose);
    if (std::ranges::equal(plain.results, fused.results, TensorIdentity())) return;
    const std::vector<Array> want = run_lowered(fused, arrays);
    const std::vector<Array> got = run_lowered(plain, arrays);
    for (std::size_t i = 0; i < want.size(); ++i)
      EXPECT_TRUE(near(got[i], want[i], tolerance)) << "result " << i;
  };
  for_each_case([&](const OpCase& c) {
    check(c, PlannedCase::fullest_mode(c), float64, 1e-9);
    check(c, Mode::value_with_constant_weights, float64, 1e-9);
    check(c, Mode::value, float32, 1e-4);  // Only float32 is chained.
  });
  for (const OpDef* op : all_ops())
    EXPECT_EQ(seen.contains(op), op->decompose != nullptr) << op->name;
}

TEST(OpTable, SavedAttributesReadBackAsTheyWere) {
  for_each_case([](const OpCase& c) {
    const Function written = inline_calls(PlannedCase(c, c.inputs, Mode::value).written(), true);
    const Function restored =
        edited_throughout(Ordering(written), [](const Node& node, const Tensors& inputs) {
          if (node.op->saved == nullptr || !node.bodies.empty()) return Tensors();
          return apply_multi(*node.op, inputs,
                             node.op->saved->read(node.op->saved->write(node.attributes)));
        });
    const auto value_of = [&](const Function& graph) {
      Executor executor(compile(graph, {.training = true}), 1);
      return run_plan(executor, c.inputs)[0];
    };
    EXPECT_TRUE(near(value_of(restored), value_of(written), 0));
  });
}

TEST(OpTable, NamesAreUnique) {
  std::set<std::string_view> names;
  for (const OpDef* op : all_ops()) EXPECT_TRUE(names.insert(op->name).second) << op->name;
}

TEST(OpTable, EveryOpHasACase) {
  std::set<const OpDef*> seen;
  const auto note_ops = [&](const OpCase& c, Mode mode) {
    const PlannedCase planned(c, c.inputs, mode);
    visit_nested(planned.written(), [&](const Node& node) { seen.insert(node.op); });
    seen.insert(planned.plan().ops.begin(), planned.plan().ops.end());
  };
  for_each_case([&](const OpCase& c) {
    note_ops(c, PlannedCase::fullest_mode(c));
    note_ops(c, Mode::value_with_constant_weights);
    on_reference_path([&] { note_ops(c, PlannedCase::fullest_mode(c)); });
  });
  for (const OpDef* op : all_ops()) EXPECT_TRUE(seen.contains(op)) << op->name << " has no case";
}

}  // namespace
}  // namespace switchyard::tests
