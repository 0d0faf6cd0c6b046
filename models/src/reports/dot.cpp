#include <set>
#include <switchyard/plot.hpp>

#include "graph/leaves.hpp"
#include "io/files.hpp"
#include "reports/graphviz.hpp"
#include "reports/markup.hpp"
#include "reports/outline.hpp"

namespace switchyard {
namespace {

using namespace detail;

// Graphviz expands \N and its kin even in HTML-like labels.
std::string label_text(std::string_view text) {
  std::string escaped;
  for (const char c : xml_text(text)) escaped.append(c == '\\' ? 2 : 1, c);
  return escaped;
}

class Drawing {
 public:
  explicit Drawing(const Function& graph) {
    Boxes boxes;
    for (const Tensor& input : graph.parameters) boxes[input] = add_box(node_of(input), "#e8e8e8");
    draw(graph, boxes);
  }

  std::string text() const {
    std::string dot =
        "digraph model {\ngraph [fontname=Helvetica, fontsize=11, labeljust=l]\n"
        "node [shape=box, style=\"rounded,filled\", fontname=Helvetica, fontsize=11]\n" +
        body_;
    for (const auto& [from, to, style] : edges_)
      dot += fmt::format("n{} -> n{}{}\n", from, to, style);
    return dot + "}\n";
  }

 private:
  // The box that gives each tensor. Constants and variables have none.
  using Boxes = TensorMap<int>;

  int add_box(const std::string& title, const std::string& shapes, const char* color,
              const char* form = "box") {
    const std::string detail =
        shapes.empty() ? "" : fmt::format("<br/><font color=\"#555555\">{}</font>", shapes);
    body_ += fmt::format("n{} [label=<{}{}>, fillcolor=\"{}\", shape={}]\n", boxes_,
                         label_text(title), detail, color, form);
    return boxes_++;
  }

  int add_box(const Node& node, const char* color) {
    return add_box(title_of(node), output_shapes(node), color);
  }

  void connect(const Boxes& boxes, const Tensor& from, int to, const char* style = "") {
    if (const auto found = boxes.find(from); found != boxes.end())
      edges_.emplace(found->second, to, style);
  }

  void open_cluster(const std::string& title, const char* style) {
    body_ += fmt::format("subgraph cluster_{} {{\nlabel=<{}>\n{}\n", clusters_++, label_text(title),
                         style);
  }

  void draw(const Function& graph, Boxes& boxes) {
    for (const Node* node : sorted_nodes(graph)) {
      if (is_global(*node)) continue;
      if (node->is(call_op) && has_branches(*node)) {
        draw_inside(*node, boxes);
        continue;
      }
      const int box = is_control(*node) ? draw_bodies(*node, boxes)
                                        : add_box(*node, node->is(call_op) ? "#d6e6f5" : "white");
      for (const Tensor& input : is_control(*node) ? Tensors() : node->inputs)
        connect(boxes, input, box);
      for (const Tensor& output : node->outputs()) boxes[output] = box;
    }
  }

  void draw_inside(const Node& call, Boxes& boxes) {
    const Function& body = call.bodies[0];
    Boxes inner;
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
      if (boxes.contains(call.inputs[i])) inner[body.parameters[i]] = boxes.at(call.inputs[i]);
    }
    open_cluster(title_of(call), "style=rounded\ncolor=\"#888888\"");
    draw(body, inner);
    body_ += "}\n";
    for (int i = 0; i < std::ssize(body.results); ++i) {
      if (inner.contains(body.results[i])) boxes[call.output(i)] = inner.at(body.results[i]);
    }
  }

  // The box where the results of the bodies meet, and from which a loop's variables go round again.
  int draw_bodies(const Node& node, const Boxes& boxes) {
    const bool is_loop = node.is(loop_op);
    const int join =
        add_box(fmt::format("{} for {}", is_loop ? "a loop" : "one branch",
                            node.op->bodies->splits_rows(node) ? "each row" : "the batch"),
                output_shapes(node), "#fbe3b5");
    connect(boxes, node.inputs[0], join,
            is_loop ? " [style=dashed, label=\" while\", fontname=Helvetica, fontsize=10]"
                    : " [style=dashed, label=\" index\", fontname=Helvetica, fontsize=10]");
    for (std::size_t k = 0; k < node.bodies.size(); ++k) {
      const Body& body = node.bodies[k];
      Boxes inner;
      for (std::size_t i = 0; i < body.parameters.size(); ++i) {
        const Tensor& source = node.inputs[body.sources[i].place];
        if (body.sources[i].turns == Link::Turns::carried) {
          if (i > 0) connect(boxes, source, join);
          inner[body.parameters[i]] = join;
        } else if (boxes.contains(source)) {
          inner[body.parameters[i]] = boxes.at(source);
        }
      }
      open_cluster(body_title(node, k),
                   "style=\"rounded,filled\"\nfillcolor=\"#fdf6e7\"\ncolor=\"#d9a441\"");
      const int first = boxes_;
      draw(body, inner);
      // Graphviz leaves an empty cluster out.
      if (boxes_ == first) {
        const int box = add_box("result", "", "white");
        for (const Tensor& result : body.results) connect(inner, result, box);
        edges_.emplace(box, join, "");
      } else {
        for (const Tensor& result : body.results) connect(inner, result, join);
      }
      body_ += "}\n";
    }
    return join;
  }

  std::string body_;
  std::set<std::tuple<int, int, std::string>> edges_;
  int boxes_ = 0;
  int clusters_ = 0;
};

}  // namespace

std::string model_to_dot(const Model& model) {
  return Drawing(impl_of(model).graph().function).text();
}

void plot_model(const Model& model, const std::filesystem::path& path) {
  const std::string dot = model_to_dot(model);
  const std::optional<std::string> image =
      in_context("cannot draw " + path.string(), [&] { return image_of(dot, extension_of(path)); });
  write_file(path, image ? *image : dot);
}

}  // namespace switchyard
