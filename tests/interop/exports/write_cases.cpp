// Exports the tables of op and layer cases, and random graphs: onnx_cases OUT GRAPHS.
#include <iostream>
#include <switchyard/datasets.hpp>

#include "base/builtin.hpp"
#include "compiler/compile.hpp"
#include "framework/case_model.hpp"
#include "framework/planned_case.hpp"
#include "framework/random_graphs/graphs.hpp"
#include "graph/ordering.hpp"
#include "interop/exports/cases.hpp"
#include "layers/layer_cases.hpp"
#include "model/model_impl.hpp"
#include "runtime/executor.hpp"
#include "support/exported.hpp"

namespace switchyard::tests::onnx_cases {
namespace {

namespace fs = std::filesystem;
using detail::error_of;

void write_numbered(const fs::path& folder, char letter, const Arrays& arrays) {
  for (std::size_t i = 0; i < arrays.size(); ++i)
    write_npy(folder / fmt::format("{}{}.npy", letter, i), arrays[i]);
}

// Unlike `predict`, this takes inputs without rows, and batches that are empty.
Arrays outputs_of(const Model& model, const Arrays& feed) {
  const detail::Function graph = detail::impl_of(model).graph().without_masks();
  detail::Executor executor(detail::compile(graph, {.keeps_added_losses = false}), 1);
  for (std::size_t i = 0; i < feed.size(); ++i)
    executor.set_input(i, feed[i].data(), detail::Dims(feed[i].shape()));
  const bool has_rows = !feed.empty() && feed[0].shape().rank() > 0;
  executor.run({.rows = has_rows ? std::int64_t{feed[0].shape()[0]} : 1});
  Arrays outputs;
  for (std::size_t i = 0; i < graph.results.size(); ++i)
    outputs.push_back(detail::borrow_array(executor.result(i)).copy());
  return outputs;
}

bool holds(const Model& model, bool (*matches)(const detail::Node&)) {
  bool found = false;
  detail::visit_nested(detail::lowered_for_export(detail::impl_of(model).graph().without_masks()),
                       [&](const detail::Node& node) { found |= matches(node); });
  return found;
}
bool has_bodies(const detail::Node& node) { return !node.bodies.empty(); }
bool draws(const detail::Node& node) { return node.op->has(detail::is_random); }

void write_op_cases(const fs::path& out) {
  constexpr std::array names{"inputs", "weights", "free", "gradients"};
  int number = 0;
  for_each_case([&](const OpCase& c) {
    std::string name = fmt::format("op_{}_{}", number++, c.name);
    std::ranges::replace_if(
        name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
    for (const DType dtype : {float32, float64}) {
      const Arrays arrays = inputs_as(c, dtype);
      for (const CaseVariant variant : {CaseVariant::inputs, CaseVariant::weights,
                                        CaseVariant::free_steps, CaseVariant::gradients}) {
        if (variant == CaseVariant::weights && std::ssize(arrays) <= std::max(c.batched, 1))
          continue;
        if (variant == CaseVariant::gradients && !c.differentiable) continue;
        Model model;
        const auto build = [&] { model = model_of(c, arrays, variant); };
        if (variant != CaseVariant::free_steps) {
          build();
        } else if (c.batched == 0 || arrays[0].shape().rank() < 3 || !error_of(build).empty()) {
          continue;  // It has no steps, or needs them fixed.
        }
        const fs::path folder =
            out / fmt::format("{}_{}_{}", name, dtype, names[static_cast<int>(variant)]);
        write_case(folder, model, with_fewer_rows(arrays, c.batched));
        // The engine has draws of its own, and its max pooling passes over a NaN.
        if (holds(model, draws) || (c.name.starts_with("pool") && c.name.ends_with("of NaN")))
          write_text(folder / "shapes_only.txt", "");
      }
    }
  });
}

void write_layer_cases(const fs::path& out) {
  int number = 0;
  for (const LayerCase& c : layer_cases()) {
    const CaseInputs given(c);
    const Layer layer = c.make();
    const std::string name = detail::layer_as<detail::BuiltinLayer>(layer)->class_name();
    write_case(out / fmt::format("layer_{}_{}", number++, name), given.model_of(layer),
               with_fewer_rows(given.arrays, given.arrays.size()));
  }
}

// Goes on until `count` are written that hold a conditional or a loop, and draw nothing.
void write_random_graphs(const fs::path& out, int count) {
  using namespace random_graphs;
  for (unsigned seed = 1; count > 0; ++seed) {
    const Program program = draw_program(seed);
    Parts parts(program.dtype, program.channels, seed);
    const Graph graph = graph_with_conditionals(program, parts);
    const Model model(graph.inputs, graph.output);
    if (!holds(model, has_bodies) || holds(model, draws)) continue;
    std::vector<Arrays> feeds = with_fewer_rows(graph.feed, 2);
    feeds.push_back({graph.feed[0], labels(graph.feed[1].shape(), 4, seed),
                     labels(graph.feed[2].shape(), 3, seed)});
    if (write_case(out / fmt::format("graph_{}", seed), model, feeds)) --count;
  }
}

}  // namespace

bool write_case(const fs::path& folder, const Model& model, const std::vector<Arrays>& feeds,
                const std::string& words) {
  fs::create_directories(folder);
  const std::string refusal = error_of([&] { model.export_to(folder / "model.onnx"); });
  if (!refusal.empty()) {
    write_text(folder / "refusal.txt", refusal);
    return false;
  }
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    const fs::path run = folder / fmt::format("run{}", i);
    Arrays outputs;
    const bool fails = !error_of([&] { outputs = outputs_of(model, feeds[i]); }).empty();
    // Only the cases that say how they fail are about failing.
    if (fails && words.empty()) continue;
    fs::create_directory(run);
    write_numbered(run, 'x', feeds[i]);
    write_numbered(run, 'p', outputs);
    if (fails) write_text(run / "failure.txt", words);
  }
  return true;
}

}  // namespace switchyard::tests::onnx_cases

int main(int argc, char** argv) try {
  using namespace switchyard::tests::onnx_cases;
  if (argc != 3) throw switchyard::Error("usage: onnx_cases OUT GRAPHS");
  switchyard::set_random_seed(1);
  write_edge_cases(argv[1]);
  write_control_cases(argv[1]);
  write_op_cases(argv[1]);
  write_layer_cases(argv[1]);
  write_random_graphs(argv[1], std::stoi(argv[2]));
  return testing::UnitTest::GetInstance()->ad_hoc_test_result().Failed() ? 1 : 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
