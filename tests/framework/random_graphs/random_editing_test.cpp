// Random programs with nested conditionals, specialized and cloned.
#include "framework/random_graphs/graphs.hpp"

namespace switchyard::tests::random_graphs {
namespace {

// Edits number the random ops anew, so their draws differ.
bool draws(const Program& program) {
  bool found = false;
  for_each_expression(program.block, [&](const Expression& e) {
    found = found || (e.generator != nullptr && (e.generator->traits & is_random) != 0);
  });
  return found;
}

// The arrays of `feed`, which is for `model`, that `edited` still takes.
std::vector<Array> feed_for(const Model& edited, const Model& model,
                            const std::vector<Array>& feed) {
  const std::vector<std::string> kept = edited.input_names(), names = model.input_names();
  std::vector<Array> arrays;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (std::ranges::count(kept, names[i]) > 0) arrays.push_back(feed[i]);
  }
  return arrays;
}

// Gives how many weights went.
std::size_t check_edits(Program program, unsigned seed) {
  // A fixed input has one value for all rows.
  std::ranges::fill(program.row_routes, std::array(program.row_routes[0]));
  Parts parts(program.dtype, program.channels, seed);
  const Graph graph = graph_with_conditionals(program, parts);
  const Model model(graph.inputs, graph.output);
  const Array want = model.predict_on_batch(graph.feed);
  const double tolerance = program.dtype == float32 ? 1e-4 : 1e-10;

  const std::vector<std::string> names = model.input_names();
  const Array row = ints({program.row_routes[0].begin(), program.row_routes[0].end()});
  const Model for_rows = model.specialize({{names[1], row}});
  const Model for_batch = model.specialize({{names[2], graph.feed[2]}});
  const Model for_both = model.specialize({{names[1], row}, {names[2], graph.feed[2]}});
  for (const Model& edited : {for_rows, for_batch, for_both}) {
    const std::vector<Array> feed = feed_for(edited, model, graph.feed);
    // Without an input that has rows, there is only one.
    if (feed.empty() || edited.inputs()[0].shape()[0].known()) continue;
    EXPECT_TRUE(near(edited.predict_on_batch(feed), want, tolerance));
    if (program.dtype != float32) continue;
    const Model clone = clone_model(edited);
    clone.set_weights(edited.get_weights());
    EXPECT_TRUE(near(clone.predict_on_batch(feed), want, tolerance));
  }
  return model.weights().size() - for_both.weights().size();
}

TEST(RandomGraphs, ComputeTheSameOnceEdited) {
  std::size_t dropped = 0;
  for (unsigned seed = 1; seed <= 200; ++seed) {
    const Program program = draw_program(seed);
    if (program.rows == 0 || draws(program)) continue;
    SCOPED_TRACE(testing::Message() << "seed " << seed << '\n' << program);
    EXPECT_NO_THROW(dropped += check_edits(program, seed));
  }
  EXPECT_GT(dropped, 100U);
}

}  // namespace
}  // namespace switchyard::tests::random_graphs
