#include "graph/rows.hpp"

#include "graph/function.hpp"
#include "graph/leaves.hpp"

namespace switchyard::detail {
namespace {

enum class Rows : std::uint8_t { none, first, unclear };

Rows rows_in(const Type& type, Index rows) {
  const Dims& shape = type.shape;
  if (!shape.ranked()) return Rows::unclear;
  if (std::ranges::none_of(shape, is_rows)) return Rows::none;
  const bool are_first = shape[0] == rows || shape[0] == merged(rows);
  return are_first && std::none_of(shape.begin() + 1, shape.end(), is_rows) ? Rows::first
                                                                            : Rows::unclear;
}

// One merged symbol stands for any number of rows, so only equal sizes show that they are the same.
bool keeps_row_size(const Node& node) {
  const Dims before = dims_of(node.inputs[0]).without(0);
  const Dims after = node.types[0].shape.without(0);
  return before == after || (before.known() && after.known() && before.size() == after.size());
}

bool runs_on_some_rows(const Body& body, Index rows) {
  if (std::ranges::any_of(body.parameters, is_row_count) ||
      std::ranges::any_of(body.results, is_row_count)) {
    return false;
  }
  return std::ranges::all_of(sorted_nodes(body),
                             [&](const Node* node) { return belongs_with_some_rows(*node, rows); });
}

}  // namespace

bool always_row_wise(const Node& /*node*/) { return true; }

bool never_row_wise(const Node& /*node*/) { return false; }

bool row_wise_if_broadcast(const Node& node) {
  return std::ranges::all_of(node.inputs, [&](const Tensor& input) {
    const Dims& shape = dims_of(input);
    if (shape.rank() < node.types[0].shape.rank()) return !has_rows(input);
    return shape[0] == 1 || has_rows(input);
  });
}

bool row_wise_in_first_input(const Node& node) {
  return std::none_of(node.inputs.begin() + 1, node.inputs.end(), has_rows);
}

bool row_wise_off_axis(const Node& node) {
  return dims_of(node.inputs[0]).axis(node.attributes.as<AlongAxis>().axis) != 0;
}

bool is_gathered(const Dims& tensor, const Dims& choice) {
  if (tensor.rank() == 0) return false;
  const bool rows_elsewhere =
      tensor.ranked() && std::any_of(tensor.begin() + 1, tensor.end(), is_rows);
  checking_shapes([&] {
    require(tensor.ranked() && !rows_elsewhere && (tensor[0] >= 0 || tensor[0] == choice[0]),
            "cannot tell which entries of a tensor of shape {} belong to each row of the index; "
            "give it the index's rows on its first axis only, or a fixed first dimension",
            tensor);
  });
  return tensor[0] < 0;
}

bool belongs_with_some_rows(const Node& node, Index rows) {
  if (is_global(node) || is_rows(node.types[0].symbol)) return true;
  const auto values = std::span(node.inputs)
                          .first(std::min<std::size_t>(node.inputs.size(), node.op->first_extent));
  return std::ranges::none_of(values, is_row_count) && runs_on_some_rows(node, rows);
}

bool runs_on_some_rows(const Node& node, Index rows) {
  const OpDef& op = *node.op;
  if (op.has(is_pinned | speaks_for_all_rows)) return false;
  bool takes_rows = false;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const Type& type = type_of(node.inputs[i]);
    const Rows place = rows_in(type, rows);
    const bool is_count = i >= op.first_extent && is_rows(type.symbol);
    if (place == Rows::unclear || (is_count && merged(type.symbol) != merged(rows))) return false;
    takes_rows |= place == Rows::first || is_count;
  }
  if (!std::ranges::all_of(node.bodies,
                           [&](const Body& body) { return runs_on_some_rows(body, rows); })) {
    return false;
  }
  // Sizes are all that an op can tell of some rows without giving rows back.
  const Rows wanted = takes_rows && op.first_shape_only > 0 ? Rows::first : Rows::none;
  // What a body gives without rows, such as a counter, comes from no row: its ops were asked above.
  const auto fits = [&](const Type& type) {
    const Rows place = rows_in(type, rows);
    return type.is_left_out() || place == wanted || (op.bodies != nullptr && place == Rows::none);
  };
  if (!std::ranges::all_of(node.types, fits)) return false;
  if (!takes_rows) return true;
  return op.row_wise(node) && (!is_merged(rows) || !op.has(is_view) || keeps_row_size(node));
}

}  // namespace switchyard::detail
