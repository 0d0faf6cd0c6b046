// The table of op cases, and random graphs, in the small runtime.
#include "framework/case_model.hpp"
#include "framework/planned_case.hpp"
#include "framework/random_graphs/graphs.hpp"
#include "graph/ordering.hpp"
#include "model/model_impl.hpp"
#include "passes/lowering.hpp"
#include "support/exported.hpp"

namespace switchyard::tests {
namespace {

bool inlined_holds(const Model& model, bool (*matches)(const detail::Node&)) {
  bool found = false;
  detail::visit_nested(
      detail::inline_calls(detail::impl_of(model).graph().without_masks(), false, false),
      [&](const detail::Node& node) { found |= matches(node); });
  return found;
}

TEST(Exported, EveryOpCaseAndItsGradient) {
  int exported = 0;
  for_each_case([&](const OpCase& c) {
    for (const DType dtype : {float32, float64}) {
      const std::vector<Array> arrays = inputs_as(c, dtype);
      const bool has_gradient = c.differentiable && dtype == float32;
      const Model model =
          model_of(c, arrays, has_gradient ? CaseVariant::gradients : CaseVariant::weights);
      // Some cases make directly what only passes and losses do.
      if (inlined_holds(model, [](const detail::Node& n) { return !n.op->can_be_exported(); })) {
        EXPECT_TRUE(refuses([&] { exported_bytes(model); }, {"cannot be exported"}));
        continue;
      }
      EXPECT_TRUE(same_after_export(model, with_fewer_rows(arrays, c.batched))) << to_string(dtype);
      ++exported;
    }
  });
  EXPECT_GT(exported, 500);
}

TEST(Exported, FiveHundredRandomGraphsOfConditionalsAndLoops) {
  using namespace random_graphs;
  int left = 500;
  for (unsigned seed = 1; left > 0; ++seed) {
    const Program program = draw_program(seed);
    Parts parts(program.dtype, program.channels, seed);
    const Graph graph = graph_with_conditionals(program, parts);
    const Model model(graph.inputs, graph.output);
    if (!inlined_holds(model, [](const detail::Node& n) { return !n.bodies.empty(); })) continue;
    std::vector<std::vector<Array>> feeds = with_fewer_rows(graph.feed, 2);
    feeds.push_back({graph.feed[0], labels(graph.feed[1].shape(), 4, seed),
                     labels(graph.feed[2].shape(), 3, seed)});
    ASSERT_TRUE(same_after_export(model, feeds)) << "seed " << seed;
    --left;
  }
}

}  // namespace
}  // namespace switchyard::tests
