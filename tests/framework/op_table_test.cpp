#include <set>

#include "autodiff/autodiff.hpp"
#include "framework/op_cases.hpp"
#include "ops/registry.hpp"
#include "passes/passes.hpp"
#include "runtime/executor.hpp"

namespace switchyard::tests {
namespace {

using namespace detail;

std::vector<std::vector<OpCase> (*)()>& case_makers() {
  static std::vector<std::vector<OpCase> (*)()> makers;
  return makers;
}

std::set<std::string_view> seen_ops;

void note_ops(const Function& graph) {
  visit_nested(graph, [](const Node& node) { seen_ops.insert(node.op->name); });
}

std::vector<Array> inputs_as(const OpCase& c, DType dtype) {
  std::vector<Array> arrays;
  for (const Array& input : c.inputs)
    arrays.push_back(is_real(input.dtype()) ? input.astype(dtype) : input);
  return arrays;
}

// A case planned as training plans it: passes, then autodiff. The results are the value, a
// weighted sum of it, and the gradients of that sum.
class Planned {
 public:
  Planned(const OpCase& c, const std::vector<Array>& arrays, bool with_gradients,
          bool freezes = false) {
    Tensors parameters, arguments, reals;
    for (const Array& array : arrays) {
      Dims shape(array.shape());
      const bool is_batched = std::ssize(parameters) < c.batched;
      if (is_batched) shape[0] = unknown_size;
      parameters.push_back(Input({.batch_shape = shape.to_shape(), .dtype = array.dtype()}));
      arguments.push_back(freezes && !is_batched && !arguments.empty() ? ops::constant(array)
                                                                       : parameters.back());
      if (is_real(array.dtype())) reals.push_back(parameters.back());
    }
    Function graph{parameters, {c.build(arguments)}};
    note_ops(graph);
    if (with_gradients) {
      const Tensor y = ops::reshape(graph.results[0], {-1});
      graph.results.push_back(
          ops::sum(y * ops::cos(ops::cast(ops::arange(ops::size(y)), y.dtype()))));
    }
    graph = optimize({parameters, inline_calls(graph, parameters, true)});
    if (with_gradients) {
      const Tensors gradients = differentiate(graph.results[1], reals, AddedLosses::ignored);
      for (std::size_t i = 0; i < reals.size(); ++i)
        graph.results.push_back(gradients[i].defined() ? gradients[i] : ops::zeros_like(reals[i]));
    }
    const auto plan = std::make_shared<Plan>(graph);
    for (const OpDef* op : plan->ops) seen_ops.insert(op->name);
    executor_.emplace(plan, 2);
  }

  std::vector<Array> run(const std::vector<Array>& arrays) {
    for (std::size_t i = 0; i < arrays.size(); ++i)
      executor_->set_input(i, arrays[i].data(), Dims(arrays[i].shape()));
    executor_->run({});
    std::vector<Array> results;
    for (std::size_t i = 0; i < executor_->plan().graph.results.size(); ++i) {
      const Value& result = executor_->result(i);
      results.push_back(result.present ? borrow_array(result).copy() : Array());
    }
    return results;
  }

 private:
  std::optional<Executor> executor_;
};

void check_values(const OpCase& c) {
  for (const DType dtype : {float32, float64}) {
    const std::vector<Array> arrays = inputs_as(c, dtype);
    on_reference_path([&] {
      EXPECT_TRUE(near(Planned(c, arrays, false).run(arrays)[0], *c.expected)) << to_string(dtype);
    });
  }
}

void check_gradients(const OpCase& c) {
  constexpr double step = 1e-6;
  std::vector<Array> arrays = inputs_as(c, float64);
  Planned planned(c, arrays, true);
  const std::vector<Array> results = planned.run(arrays);
  std::size_t next = 2;
  for (Array& array : arrays) {
    if (!is_real(array.dtype())) continue;
    const Array& gradient = results[next++];
    const bool is_absent = gradient.size() == 0;
    ASSERT_TRUE(is_absent || gradient.shape() == array.shape())
        << "gradient " << next - 3 << " has shape " << gradient.shape();
    for (Index i = 0; i < array.size(); i += (array.size() / c.probes) | 1) {
      double& value = array.mutable_values<double>()[i];
      const double original = std::exchange(value, value + step);
      const auto above = planned.run(arrays)[1].item<double>();
      value = original - step;
      const double slope = (above - planned.run(arrays)[1].item<double>()) / (2 * step);
      value = original;
      ASSERT_NEAR(is_absent ? 0 : gradient.values<double>()[i], slope, 1e-5 * (1 + std::abs(slope)))
          << "gradient " << next - 3 << ", element " << i;
    }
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
  std::vector<std::vector<Array>> references;
  on_reference_path([&] {
    Planned reference(c, feeds[0], c.differentiable);
    for (const auto& feed : feeds) references.push_back(reference.run(feed));
  });
  for_each_simd_target([&] {
    Planned tuned(c, feeds[0], c.differentiable);
    Planned frozen(c, feeds[0], false, true);
    for (std::size_t f = 0; f < feeds.size(); ++f) {
      const std::vector<Array> results = tuned.run(feeds[f]);
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (i != 1) {
          EXPECT_TRUE(near(results[i], references[f][i], tolerance))
              << "feed " << f << ", result " << i;
        }
      }
      EXPECT_TRUE(near(frozen.run(feeds[f])[0], references[f][0], tolerance))
          << "feed " << f << ", with constant weights";
    }
  });
}

void for_each_case(const std::function<void(const OpCase&)>& check) {
  for (const OpCase& c : op_cases()) {
    SCOPED_TRACE(c.name);
    EXPECT_NO_THROW(check(c));
  }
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

TEST(OpTable, NamesAreUnique) {
  std::set<std::string_view> names;
  for (const OpDef* op : all_ops()) EXPECT_TRUE(names.insert(op->name).second) << op->name;
}

TEST(OpTable, EveryOpHasACase) {
  for_each_case([](const OpCase& c) {
    const Planned tuned(c, c.inputs, c.differentiable);
    const Planned frozen(c, c.inputs, false, true);
    on_reference_path([&] { const Planned reference(c, c.inputs, c.differentiable); });
  });
  for (const OpDef* op : all_ops())
    EXPECT_TRUE(seen_ops.contains(op->name)) << op->name << " has no case";
}

}  // namespace

AddOpCases::AddOpCases(std::vector<OpCase> (*make)()) { case_makers().push_back(make); }

std::vector<OpCase>& op_cases() {
  static std::vector<OpCase> cases = [] {
    std::vector<OpCase> all;
    for (const auto make : case_makers()) {
      for (OpCase& c : make()) all.push_back(std::move(c));
    }
    return all;
  }();
  return cases;
}

}  // namespace switchyard::tests
