// What each op states in `row_wise`, against what it does. Every node of every case is run again on
// all but its first row, in reverse, and compared with those rows of the whole.
#include <map>

#include "framework/planned_case.hpp"
#include "graph/leaves.hpp"
#include "ops/random.hpp"
#include "ops/registry.hpp"

namespace switchyard::tests {
namespace {

using namespace detail;

bool has_batch_rows(const Type& type) {
  return type.shape.rank() > 0 && type.shape[0] == batch_rows;
}

Array later_rows_reversed(const Array& whole) {
  Dims shape(whole.shape());
  const Index rows = --shape[0];
  Array part = Array::zeros(shape.to_shape(), whole.dtype());
  const Index bytes = part.size() / rows * bytes_of(part.dtype());
  for (Index row = 0; row < rows; ++row)
    copy_bytes(as_bytes(part.mutable_data()) + row * bytes,
               as_bytes(whole.data()) + (rows - row) * bytes, bytes);
  return part;
}

struct Findings {
  int stated_and_true = 0;
  int unstated_yet_true = 0;
  int unstated_and_false = 0;
};

class RowCheck {
 public:
  RowCheck(const Function& graph, const std::vector<Array>& arrays)
      : ordering_(graph), rows_(Dims(arrays[0].shape())[0]) {
    Function everything{graph.parameters, graph.parameters};
    for (const Node* node : ordering_.nodes())
      std::ranges::copy(node->outputs(), std::back_inserter(everything.results));
    values_ = run_lowered(everything, arrays);
  }

  void check_all(std::map<const OpDef*, Findings>& findings) const {
    for (std::size_t position = 0; position < ordering_.size(); ++position) {
      const Node& node = *ordering_.nodes()[position];
      if (!can_be_tried(position)) continue;
      const bool is_stated = runs_on_some_rows(node, batch_rows);
      const bool is_true = gives_its_rows(position);
      EXPECT_TRUE(is_true || !is_stated) << node.op->name << " does not treat rows apart";
      Findings& own = findings[node.op];
      own.stated_and_true += is_stated && is_true ? 1 : 0;
      own.unstated_yet_true += !is_stated && is_true && has_batch_rows(node.types[0]) ? 1 : 0;
      own.unstated_and_false += !is_stated && !is_true ? 1 : 0;
    }
  }

 private:
  static bool is_count(const Node& node, int i) {
    return i >= node.op->first_extent && type_of(node.inputs[i]).symbol == batch_rows;
  }

  bool can_be_tried(std::size_t position) const {
    const Node& node = *ordering_.nodes()[position];
    if (!node.bodies.empty() || node.op->has(has_effect)) return false;
    bool takes_rows = false;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Type& type = type_of(node.inputs[i]);
      const Dims held(values_[ordering_.inputs(position)[i]].shape());
      const bool is_absent = !type.is_left_out() && !compatible(held, type.shape);
      if (is_absent || (has_batch_rows(type) && held[0] != rows_) ||
          (has_rows(node.inputs[i]) && !has_batch_rows(type))) {
        return false;
      }
      takes_rows |= has_batch_rows(type) || is_count(node, i);
    }
    return takes_rows && !std::ranges::any_of(node.types, [](const Type& type) {
             return type.shape.rank() > 0 && is_merged(type.shape[0]);
           });
  }

  bool gives_its_rows(std::size_t position) const {
    const Node& node = *ordering_.nodes()[position];
    Function alone;
    Tensors inputs;
    std::vector<Array> feed;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Tensor& input = node.inputs[i];
      inputs.push_back(is_global(node_of(input)) ? input : make_placeholder(type_of(input)));
      if (is_global(node_of(input))) continue;
      const Array& whole = values_[ordering_.inputs(position)[i]];
      alone.parameters.push_back(inputs.back());
      feed.push_back(is_count(node, i)                ? Array(static_cast<int>(rows_) - 1)
                     : has_batch_rows(type_of(input)) ? later_rows_reversed(whole)
                                                      : whole);
    }
    const Tensor numbers = rows_ - 1 - ops::arange(rows_ - 1);
    try {
      alone.results = node.op->has(is_random) ? draw_for_rows(node, inputs, numbers)
                                              : apply_multi(*node.op, inputs, node.attributes);
      return agree(position, run_lowered(alone, feed));
    } catch (const Error&) {
      return false;
    }
  }

  bool agree(std::size_t position, const std::vector<Array>& parts) const {
    const Node& node = *ordering_.nodes()[position];
    // A recurrent layer's last output is laid out for its gradient, which is made after any move.
    const std::size_t count = node.op->name == "recurrent" ? parts.size() - 1 : parts.size();
    for (std::size_t i = 0; i < count; ++i) {
      const Array& whole = values_[ordering_.first_output(position) + i];
      const Array want = has_batch_rows(node.types[i]) ? later_rows_reversed(whole) : whole;
      if (!near(parts[i], want, want.dtype() == float32 ? 1e-5 : 1e-9)) return false;
    }
    return true;
  }

  Ordering ordering_;
  Index rows_;
  std::vector<Array> values_;  // For each tensor.
};

// With the first one, two or more inputs as the batch, wherever the case can be built so.
void check_case(OpCase c, DType dtype, PlannedCase::Mode mode,
                std::map<const OpDef*, Findings>& findings) {
  const std::vector<Array> arrays = inputs_as(c, dtype);
  const auto rows_of = [](const Array& array) {
    return array.shape().rank() > 0 ? Dims(array.shape())[0] : 0;
  };
  for (c.batched = 1; c.batched <= std::ssize(arrays); ++c.batched) {
    const Index rows = rows_of(arrays[c.batched - 1]);
    if (rows < 2 || rows != rows_of(arrays[0])) return;
    Function graph;
    const auto plan = [&] { graph = PlannedCase(c, arrays, mode).plan().graph; };
    if (error_of(plan).empty()) RowCheck(graph, arrays).check_all(findings);
  }
}

TEST(RowWise, EachOpDoesWhatItStates) {
  std::map<const OpDef*, Findings> findings;
  for_each_case([&](const OpCase& c) {
    const PlannedCase::Mode fullest = PlannedCase::fullest_mode(c);
    check_case(c, float64, fullest, findings);
    on_reference_path([&] { check_case(c, float64, fullest, findings); });
    // Some ops are made only for float32, and only without gradients.
    check_case(c, float32, PlannedCase::Mode::value, findings);
  });
  for (const OpDef* op : all_ops()) {
    ASSERT_NE(op->row_wise, nullptr) << op->name;
    const Findings& found = findings[op];
    if (op->row_wise != never_row_wise) {
      EXPECT_GT(found.stated_and_true, 0)
          << op->name << " needs a case in which it treats rows apart";
    } else if (found.unstated_yet_true > 0) {
      EXPECT_GT(found.unstated_and_false, 0) << op->name << " seems to treat rows apart";
    }
  }
}

}  // namespace
}  // namespace switchyard::tests
