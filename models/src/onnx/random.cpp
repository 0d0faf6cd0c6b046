// Random ops. They keep their distributions, but the numbers are the engine's own.
#include "ops/random.hpp"

#include "core/random.hpp"
#include "onnx/table.hpp"

namespace switchyard::detail::to_onnx {
namespace {

// ONNX's seed is a float32, which holds 24 bits.
Wire drawn(Call& c, const char* type, Wire like, const RandomSpec& spec) {
  // A gradient must see the very draws of its dropout, and ONNX cannot draw them again.
  require(c.b.streams_drawn.insert(spec.stream).second, "ops::gradients passes through a dropout");
  Settings settings;
  if (spec.has_seed)
    settings.push_back({"seed", static_cast<float>(mix(mix(spec.seed, 0), spec.stream) >> 40)});
  return c.b.op(type, {like}, settings);
}

Wire write_draw(Call& c, const char* type) {
  const auto& spec = c.attributes<RandomSpec>();
  return drawn(c, type, zeros(c.b, vector_of(c.b, c.extents(spec.shape, 0)), spec.dtype), spec);
}

Wire dropped(Call& c, double rate, const RandomSpec& spec) {
  Builder& b = c.b;
  const Wire x = c.in[0];
  const Wire stays = b.op("GreaterOrEqual", {drawn(c, "RandomUniformLike", x, spec), rate});
  return b.op("Mul", {x, b.op("Mul", {cast(b, stays, x.dtype), 1 / (1 - rate)})});
}

Wire write_dropout(Call& c) {
  return dropped(c, c.attributes<RandomSpec>().rate, c.attributes<RandomSpec>());
}

// The second half of a dropout draws for both. The first only has the seed.
Wire write_dropout_by(Call& c) {
  const Node& first_half = node_of(c.node.inputs[1]);
  require(first_half.op->has(is_random), "a conditional or a loop parts it from its draws");
  return dropped(c, c.attributes<DropoutBySpec>().rate, first_half.attributes.as<RandomSpec>());
}

Wire write_row_draws(Call& c) {
  const Wire width = c.b.number(c.node.types[0].shape[1], int64);
  return zeros(c.b, vector_of(c.b, {size_along(c.b, c.in[0], 0), width}), int32);
}

}  // namespace

Entries random_writers() {
  return {{"random_uniform", [](Call& c) { return write_draw(c, "RandomUniformLike"); }},
          {"random_normal", [](Call& c) { return write_draw(c, "RandomNormalLike"); }},
          {"dropout", write_dropout},
          {"row_draws", write_row_draws},
          {"dropout_by", write_dropout_by}};
}

}  // namespace switchyard::detail::to_onnx
