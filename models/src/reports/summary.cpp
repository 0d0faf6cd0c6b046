#include <iostream>

#include "distributed/cluster.hpp"
#include "reports/outline.hpp"

namespace switchyard {
namespace detail {

namespace {

std::string with_commas(Index number) {
  std::string digits = std::to_string(number);
  for (Index i = std::ssize(digits) - 3; i > 0; i -= 3) digits.insert(i, 1, ',');
  return digits;
}

class Table {
 public:
  explicit Table(const ModelGraph& graph) {
    for (const Tensor& input : graph.function.parameters) add(node_of(input), 0);
    add_graph(graph.function, 0, true);
  }

  void write(std::ostream& out) const {
    std::array<std::size_t, 3> widths{};
    for (const Row& row : rows_) {
      for (std::size_t i = 0; i < widths.size(); ++i)
        widths[i] = std::max(widths[i], row[i].size());
    }
    const std::string rule(widths[0] + widths[1] + widths[2] + 6, '-');
    for (const Row& row : rows_) {
      std::string line = fmt::format("{:<{}}   {:<{}}   {:>{}}", row[0], widths[0], row[1],
                                     widths[1], row[2], widths[2]);
      out << line.erase(line.find_last_not_of(' ') + 1) << '\n';
      if (&row == &rows_.front() || &row == &rows_.back()) out << rule << '\n';
    }
  }

 private:
  using Row = std::array<std::string, 3>;

  void add(const Node& node, std::size_t depth) {
    const LayerCall* call = layer_call(node);
    const bool counts = call != nullptr && counted_.insert(&LayerAccess::impl(call->layer)).second;
    rows_.push_back({std::string(2 * depth, ' ') + printable(title_of(node)), output_shapes(node),
                     counts            ? with_commas(call->layer.count_params())
                     : call != nullptr ? "(shared)"
                                       : ""});
  }

  void add_graph(const Function& graph, std::size_t depth, bool with_ops) {
    for (const Node* node : keras_order(graph)) {
      if (is_control(*node) && !with_ops) {
        add_branches(*node, depth);
      } else if (with_ops || node->is(call_op)) {
        add(*node, depth);
        if (is_control(*node)) add_branches(*node, depth + 1);
        if (node->is(call_op) && has_branches(*node)) add_graph(node->bodies[0], depth + 1, false);
      }
    }
  }

  void add_branches(const Node& node, std::size_t depth) {
    const bool is_hidden = node.is(switch_op) && switch_spec(node).name == hidden_switch;
    for (std::size_t k = 0; k < node.bodies.size(); ++k) {
      if (!is_hidden)
        rows_.push_back({std::string(2 * depth, ' ') + printable(body_title(node, k)), "", ""});
      add_graph(node.bodies[k], is_hidden ? depth : depth + 1, false);
    }
  }

  std::vector<Row> rows_{{"Layer (type)", "Output shape", "Params"}};
  std::unordered_set<const LayerImpl*> counted_;
};

}  // namespace

}  // namespace detail

using namespace detail;

void Model::summary(std::ostream& out) const {
  const Table table(impl_of(*this).graph());
  out << "Model \"" << printable(name()) << "\"\n";
  table.write(out);
  Index trainable = 0;
  for (const Variable& weight : trainable_weights()) trainable += dims_of(weight).size();
  out << "Total params: " << with_commas(count_params()) << " (" << with_commas(trainable)
      << " trainable)\n";
}

void Model::summary() const {
  if (is_chief()) summary(std::cout);
}

}  // namespace switchyard
