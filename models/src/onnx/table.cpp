#include "onnx/table.hpp"

#include "ops/effects.hpp"
#include "ops/refusal.hpp"

namespace switchyard::detail::to_onnx {
namespace {

constexpr const char* needs_tape = "ops::gradients passes through a conditional or a loop";

Wire pass_on(Call& c) { return c.in[0]; }

Wire write_update(Call& c) {
  require(!is_state_update(c.node),
          "it keeps a state from one run to the next; make the state an input and an output");
  return c.in[0];
}

Wire write_refusal(Call& c) {
  const std::string& message = c.attributes<RefusalSpec>().message;
  const Array* is_wrong = c.b.known(c.in[1]);
  if (is_wrong == nullptr) return failing_if(c.b, c.in[1], message, c.in[0]);
  require(std::ranges::count(is_wrong->values<bool>(), true) == 0, "{}", message);
  return c.in[0];
}

// Only the gradient of a conditional or a loop leaves values absent, and that is refused.
Wire add_all(Call& c) {
  Wire sum = c.in[0];
  for (const Wire term : std::span(c.in).subspan(1)) sum = c.b.op("Add", {sum, term});
  return sum;
}

Entries effect_writers() {
  return {{"identity", pass_on},
          {"stop_gradient", pass_on},
          {"print", pass_on},
          {"update", write_update},
          {"refusal", write_refusal},
          {"or_zeros", pass_on},
          {"add_present", add_all},
          {"one_if_present", [](Call& c) { return c.b.number(1, c.result_dtype()); }}};
}

Entries refusals() {
  Entries entries;
  const auto refuse = [&](const char* reason, std::initializer_list<std::string_view> ops) {
    for (const std::string_view op : ops)
      entries.emplace_back(op, [reason](Call&) -> Wires { throw Error(reason); });
  };
  refuse("it reads texts; export the part of the model that takes their ids",
         {"hashed_tokens", "most_tokens"});
  refuse(needs_tape, {"switch_gradient", "loop_gradient", "never_present"});
  refuse("ops::gradients passes through a convolution, a pooling or a recurrent layer",
         {"convolution_gradient", "transposed_convolution_gradient", "pooling_gradient",
          "pooling_winners", "recurrent_gradient"});
  refuse("it serves only training",
         {"add_loss", "row_share", "one_if_counted", "sparse_cross_entropy"});
  refuse("lowering should have replaced it", {"training", "gradient", "dot_product_attention"});
  refuse("it is made only by fusing",
         {"elementwise", "dense_gradient", "fused_normalization_gradient"});
  return entries;
}

}  // namespace

Entry::Entry(std::string_view name, Writer writer) : op(name), write(std::move(writer)) {}

Entry::Entry(std::string_view name, std::function<Wire(Call&)> writer)
    : op(name), write([one = std::move(writer)](Call& c) { return Wires{one(c)}; }) {}

const Entries& all_writers() {
  // Never destroyed, so that a static destructor can export a model.
  static const Entries& all = *[] {
    auto* entries = new Entries;
    for (const auto family : {array_writers, effect_writers, elementwise_writers, indexing_writers,
                              loop_writers, random_writers, recurrent_writers, reduction_writers,
                              refusals, switch_writers, window_writers}) {
      for (Entry& entry : family()) entries->push_back(std::move(entry));
    }
    std::ranges::sort(*entries, {}, &Entry::op);
    return entries;
  }();
  return all;
}

const Writer& writer_for(const OpDef& op) {
  static const Writer& decomposing = *new Writer(write_decomposed);
  const auto found = std::ranges::lower_bound(all_writers(), op.name, {}, &Entry::op);
  if (found != all_writers().end() && found->op == op.name) return found->write;
  require(op.decompose != nullptr, "ONNX has nothing for the op \"{}\"", op.name);
  return decomposing;
}

void refuse_tape(const Node& node) {
  require(std::ranges::count(node.types, Form::tape, &Type::form) == 0, "{}", needs_tape);
}

Wires write_decomposed(Call& c) {
  const Tensors parts = c.node.op->decompose(c.node.copy_of_inputs(), c.node.attributes);
  require(!parts.empty(), "its {} needs inputs with a fixed number of axes", c.node.op->name);
  return c.compose(parts);
}

}  // namespace switchyard::detail::to_onnx
