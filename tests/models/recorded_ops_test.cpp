// A file names the ops that it records, so their names, attributes and meanings are for good.
#include <cstdlib>
#include <switchyard/datasets.hpp>

#include "models/saved_files.hpp"
#include "ops/registry.hpp"

namespace switchyard::tests {
namespace {

using namespace ops;

// `x` is (rows, 4). Each result has the rows first.
Tensors element_wise_ops(const Tensor& x) {
  const Tensor other = flip(x, 1);
  const Tensor positive = ops::abs(x) + 1;
  Tensors results{clip(x, -0.5, 0.25), x / positive,       x - other,
                  x * other,           power(positive, x), where(x < other, x, 2)};
  for (const auto op :
       {negative,   sign,          square,      ops::sqrt, rsqrt,      reciprocal, ops::exp,
        ops::expm1, ops::log,      ops::log1p,  ops::sin,  ops::cos,   ops::tan,   arctan,
        ops::sinh,  ops::cosh,     ops::tanh,   ops::erf,  ops::floor, ops::ceil,  ops::round,
        ops::isnan, ops::isfinite, logical_not, relu,      sigmoid,    softplus,   stop_gradient})
    results.push_back(op(positive / 2));
  for (const auto op : {floor_divide, mod, equal, not_equal, less_equal, greater, greater_equal,
                        logical_and, logical_or, logical_xor})
    results.push_back(op(ops::round(3 * x), ops::ceil(positive)));
  return results;
}

Tensors other_ops(const Tensor& x) {
  const Tensor best = argmax(x, 1);
  const auto doubled = [&] { return 2 * x; };
  const auto same = [&] { return x; };
  Tensors results{
      softmax(x),
      log_softmax(x),
      argmin(x, 1),
      top_k(x, 2).values,
      one_hot(best, 4),
      take(x, constant(ints({3, -4})), 1),
      reverse_sequence(x, best),
      pad(slice(x, {{}, {1, {}, 2}}), {{0, 0}, {1, 2}}, 7),
      squeeze(expand_dims(x, 1), 1),
      transpose(reshape(x, {-1, 2, 2}), {0, 2, 1}),
      matmul(x, transpose(x)),
      einsum("ab,ac->abc", {x, x}),
      x + size(x) + sum(shape(x)) + ones_like(x) + full({shape(x)[0], 4}, 3),
      dropout(x, 0.5, 1),
      random_uniform(shape(x), float32, 2),
      random_normal(shape(x), float32, 3),
      gradients(square(x), {x})[0],
      cond(training(), doubled, [&] { return print("x", x); }),
      switch_case(best, {{3, doubled}, {1, [] { return ones({4}); }}}, same),
      case_of({{best == 0, doubled}, {best == 3, same}}, [&] { return -x; }, {.exclusive = true})};
  for (const auto op : {sum, prod, mean, ops::max, ops::min, any, all})
    results.push_back(op(x, 1, true));
  return results;
}

class EveryOp : public LayerImpl {
  Tensors call(const Tensors& inputs) override {
    add_loss(mean(inputs[0]));
    Tensors columns;
    for (const auto family : {element_wise_ops, other_ops}) {
      for (const Tensor& result : family(inputs[0]))
        columns.push_back(reshape(cast(result, float32), {shape(result)[0], -1}));
    }
    return {concatenate(columns, 1)};
  }
};

// The fixture is never written again. New ops get one of their own, from SWITCHYARD_NEW_FIXTURE.
TEST(Format, RecordedOpsKeepTheirMeanings) {
  const auto predicted = [](const Model& model) {
    Array y;
    logged([&] { y = model.predict(wave({5, 4})); });
    return y;
  };
  if (const char* path = std::getenv("SWITCHYARD_NEW_FIXTURE")) {
    const Sequential model({Input({4}), make_layer<EveryOp>()});
    model.save(path);
    write_npy(std::string(path) + ".npy", predicted(model));
  }
  EXPECT_TRUE(near(predicted(load_model(fixture("format1-ops.keras"))),
                   read_npy(fixture("format1-ops.keras.npy"))));
}

TEST(Format, TheFixtureHoldsEveryOpThatAFileMayName) {
  const std::string config = member_of(read_text(fixture("format1-ops.keras")), "config.json");
  for (const detail::OpDef* op : detail::all_ops()) {
    if (op->has(detail::is_internal)) continue;
    EXPECT_NE(config.find(fmt::format("\"op\":\"{}\"", op->name)), std::string::npos) << op->name;
  }
}

}  // namespace
}  // namespace switchyard::tests
