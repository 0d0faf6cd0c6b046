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

// The ops that format 2 added, but for the updates.
Tensors layer_ops(const Tensor& x) {
  const Tensor steps = reshape(einsum("ab,ac->abc", {x, ops::cos(x)}), {-1, 8, 2});
  const Tensor image = reshape(einsum("abc,ad->abdc", {steps, x + 1}), {-1, 8, 4, 2});
  const auto weights = [](const Shape& shape) { return constant(wave(shape)); };
  const auto [y, mean, variance] = normalize_batch(x, weights({4}), -weights({4}), 0.25);
  return {conv(steps, weights({2, 2, 3}), 1, "causal", 3),
          conv(image, weights({3, 2, 1, 4}), {2, 1}, "same"),
          conv(image, weights({2, 2, 2, 1}), 1, "valid", {3, 2}),
          conv_transpose(steps, weights({3, 1, 2}), 1, "valid", {}, 2),
          conv_transpose(image, weights({3, 2, 1, 2}), {3, 2}, "same", {2, 0}),
          max_pool(image, {3, 2}, {2, 1}),
          average_pool(steps, 3, 2, "same"),
          layer_normalization(x, weights({4}), -weights({4}), -1, 0.5),
          y + mean * variance};
}

Tensor side_by_side(const Tensors& results) {
  Tensors columns;
  for (const Tensor& result : results)
    columns.push_back(reshape(cast(result, float32), {shape(result)[0], -1}));
  return concatenate(columns, 1);
}

class EveryOp : public LayerImpl {
  Tensors call(const Tensors& inputs) override {
    add_loss(mean(inputs[0]));
    const Tensor first = side_by_side(element_wise_ops(inputs[0]));
    return {concatenate({first, side_by_side(other_ops(inputs[0]))}, 1)};
  }
};

class LayerOps : public LayerImpl {
  void build(const std::vector<Shape>& /*shapes*/) override {
    statistic_ = add_weight({.initializer = "ones", .trainable = false, .name = "statistic"});
    state_ = add_weight({.initializer = "zeros", .trainable = false, .name = "state"});
    gain_ = add_weight({.initializer = "ones", .name = "gain"});
  }
  Tensors call(const Tensors& inputs) override {
    const Tensor y = gain_ * side_by_side(layer_ops(inputs[0])) + statistic_ + state_;
    return {with_state(with_update(y, statistic_, mean(inputs[0]), 0.75), state_, state_ + 1)};
  }

  Variable statistic_, state_, gain_;
};

// A fixture is never written again. New ops get one of their own, from SWITCHYARD_NEW_FIXTURE.
void expect_same_meaning(const std::string& name, const Layer& layer,
                         const std::function<Array(const Model&)>& outcome) {
  const char* path = std::getenv("SWITCHYARD_NEW_FIXTURE");
  if (path != nullptr && std::filesystem::path(path).filename() == name) {
    const Sequential model({Input({4}), layer});
    model.save(path);
    write_npy(std::string(path) + ".npy", outcome(model));
  }
  EXPECT_TRUE(near(outcome(load_model(fixture(name))), read_npy(fixture(name + ".npy"))));
}

TEST(Format, RecordedOpsKeepTheirMeanings) {
  expect_same_meaning("format1-ops.keras", make_layer<EveryOp>(), [](const Model& model) {
    Array y;
    logged([&] { y = model.predict(wave({5, 4})); });
    return y;
  });
}

TEST(Format, RecordedLayerOpsKeepTheirMeanings) {
  expect_same_meaning("format2-ops.keras", make_layer<LayerOps>(), [](const Model& model) -> Array {
    const Array x = wave({5, 4});
    const Array y = model.predict(x);
    model.compile({.optimizer = "sgd", .loss = "mse"});
    model.train_on_batch(x, y);
    return model.predict(x);
  });
}

TEST(Format, RecordedRowCountsKeepTheirMeanings) {
  const Lambda by_columns([](const Tensor& x) {
    const Tensor sums = ops::as_rows(ops::sum(x, 0));
    const Tensor sizes = ops::cond(
        sums > 0, [&] { return sums; }, [&] { return -2 * sums; });
    return x * ops::reshape(sizes, {4});
  });
  expect_same_meaning("format2-rows.keras", by_columns, [](const Model& model) -> Array {
    return model.predict(wave({5, 4}));
  });
}

TEST(Format, RecordedLoopsKeepTheirMeanings) {
  const Layer loops = Lambda([](const Tensor& x) {
    const Tensors grown =
        ops::while_loop([](Tensor v) { return ops::sum(v * v, 1) < 30; },
                        [](Tensor v) { return v * 1.5; }, {x}, {.maximum_iterations = 4});
    const auto step = [](Tensor sum, Tensor value) { return Tensors{sum + value, sum}; };
    return ops::scan(step, {ops::sum(x, 1)}, grown, {.axis = 1, .reverse = true}).stacked[0];
  });
  expect_same_meaning("format2-loops.keras", loops, [](const Model& model) -> Array {
    return model.predict(wave({5, 4}));
  });
}

TEST(Format, RecordedSumsOrdersAndAttentionKeepTheirMeanings) {
  const Layer mixed = Lambda([](const Tensor& x) {
    const Tensor heads = reshape(x, {-1, 2, 1, 2});
    return side_by_side(
        {cumsum(x, 1), argsort(x), segment_sum(x, argmax(x, 1), shape(x)[0]),
         dot_product_attention(heads, heads, heads, {.scale = 2, .is_causal = true})});
  });
  expect_same_meaning("format2-sums.keras", mixed, [](const Model& model) -> Array {
    return model.predict(wave({5, 4}));
  });
}

TEST(Format, TheFixturesHoldEveryOpThatAFileMayName) {
  std::string configs;
  for (const char* name :
       {"format1-ops.keras", "format2-ops.keras", "format2-rows.keras", "format2-sums.keras"})
    configs += member_of(read_text(fixture(name)), "config.json");
  for (const detail::OpDef* op : detail::all_ops()) {
    if (op->has(detail::is_internal)) continue;
    EXPECT_NE(configs.find(fmt::format("\"op\":\"{}\"", op->name)), std::string::npos) << op->name;
  }
}

TEST(Format, ARecordedOpTakesOnlyWhatAUserCanGiveIt) {
  const std::string archive = read_text(fixture("format2-ops.keras"));
  const std::string config = member_of(archive, "config.json");
  // Gives the first node of `op` another value for `key`.
  const auto refuses_node = [&](const std::string& op, const std::string& key,
                                const std::string& value, const std::string& words) {
    const std::size_t node = config.rfind('{', config.find(fmt::format("\"op\":\"{}\"", op)));
    const std::size_t begin = config.find('[', config.find('"' + key + '"', node)) + 1;
    const std::string changed =
        std::string(config).replace(begin, config.find(']', begin) - begin, value);
    return refuses([&] { from_bytes(with_member(archive, "config.json", changed)); }, {words});
  };
  EXPECT_TRUE(refuses_node("update", "inputs", "0,0,0", "only a Variable"));
  EXPECT_TRUE(refuses_node("update", "inputs", "0", "1 inputs"));
  EXPECT_TRUE(refuses_node("update", "reals", "1.5", "momentum"));
  EXPECT_TRUE(refuses_node("update", "ints", "1", "no momentum"));
  EXPECT_TRUE(refuses_node("update", "ints", "2", "cannot be 2"));
  EXPECT_TRUE(refuses_node("convolution", "inputs", "0,0,0", "3 inputs"));
  EXPECT_TRUE(refuses_node("convolution", "ints", "0,0,1,1,1,1", "stride"));
  EXPECT_TRUE(refuses_node("convolution", "ints", "0,1,1,1,1,0", "groups"));
  EXPECT_TRUE(refuses_node("pooling", "ints", "0,2,1,1,1,1,2,2", "causal"));
  EXPECT_TRUE(refuses_node("pooling", "ints", "0,0,1,1,1,1,0,2", "size"));
  EXPECT_TRUE(refuses_node("layer_normalization", "reals", "-1", "epsilon"));
}

}  // namespace
}  // namespace switchyard::tests
