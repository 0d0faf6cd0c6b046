#include <set>

#include "catalog/catalog.hpp"
#include "layers/layer_cases.hpp"
#include "preprocessing/encoding.hpp"
#include "support/exported.hpp"

namespace switchyard::tests {
namespace {

using namespace detail;

constexpr Index rows = CaseInputs::rows;

void for_each_case(const std::function<void(const LayerCase&, const CaseInputs&)>& check) {
  for (const LayerCase& c : layer_cases()) {
    SCOPED_TRACE(to_string(write_builtin(c.make())) + " to " + to_string(c.output));
    EXPECT_NO_THROW(check(c, CaseInputs(c)));
  }
}

TEST(LayerTable, ShapesAreKnownWhileBuildingAndHoldAtRunTime) {
  for_each_case([](const LayerCase& c, const CaseInputs& fixture) {
    const Model model = fixture.model_of(c.make());
    EXPECT_EQ(model.outputs()[0].shape(), Dims(c.output).with_inserted(0, unknown_size).to_shape());
    for (const Index count : {rows, Index{1}, Index{0}}) {
      std::vector<Array> arrays;
      for (const Array& array : fixture.arrays) arrays.push_back(array.rows(0, count));
      EXPECT_EQ(model.predict(arrays)[0].shape(),
                Dims(c.output).with_inserted(0, count).to_shape());
    }
  });
}

TEST(LayerTable, TheSmallRuntimeGivesTheSameValues) {
  for_each_case([](const LayerCase& c, const CaseInputs& fixture) {
    EXPECT_TRUE(same_after_export(fixture.model_of(c.make()),
                                  with_fewer_rows(fixture.arrays, fixture.arrays.size())));
  });
}

TEST(LayerTable, ConfigurationsRoundTrip) {
  for_each_case([](const LayerCase& c, const CaseInputs& fixture) {
    const Layer layer = c.make();
    const Array want = fixture.predict(layer);
    const Layer copy = read_builtin(write_builtin(layer));
    (void)copy.call(fixture.inputs);
    copy.set_weights(layer.get_weights());
    EXPECT_TRUE(write_builtin(copy) == write_builtin(layer));
    EXPECT_TRUE(near(fixture.predict(copy), want, 0));
  });
}

struct Training {
  std::vector<Array> gradients;  // In the order of the weights that have one.
  double largest_gradient = 0;
  std::vector<double> weights;  // After the step, with the statistics.
};

Training train_once(const LayerCase& c, const CaseInputs& fixture) {
  set_random_seed(3);
  const Layer layer = c.make();
  // Weights in front show that gradients pass through a layer that has none.
  Tensors inputs = fixture.inputs;
  if (inputs[0].dtype() == float32) {
    const Shape& shape = fixture.arrays[0].shape();
    inputs[0] = inputs[0] + Variable(Array::zeros(shape));
  }
  Tensor output = layer.call(inputs)[0];
  // No gradient passes these, so the weight goes behind.
  if (layer_as<EncodingLayer>(layer) != nullptr)
    output = ops::cast(output, float32) * Variable(Array(1.0F));
  const Model model(fixture.inputs, output);
  model.compile({.optimizer = optimizers::SGD({.learning_rate = 0.1}), .loss = "mse"});
  const Array targets = noise(Dims(c.output).with_inserted(0, rows).to_shape(), 9);
  const Gradients gradients = model.gradients(fixture.arrays, targets);
  Training result;
  for (const Variable& weight : model.weights()) {
    if (!gradients.contains(weight)) continue;
    result.gradients.push_back(gradients.at(weight));
    result.largest_gradient =
        std::max(result.largest_gradient, largest_magnitude(gradients.at(weight)));
  }
  const std::vector<double> before = snapshot(model);
  model.train_on_batch(fixture.arrays, targets);
  result.weights = snapshot(model);
  EXPECT_NE(result.weights, before);
  return result;
}

TEST(LayerTable, GradientsAndAStepAreThoseOfTheReferencePath) {
  for_each_case([](const LayerCase& c, const CaseInputs& fixture) {
    const Training got = train_once(c, fixture);
    Training want;
    on_reference_path([&] { want = train_once(c, fixture); });
    ASSERT_EQ(got.gradients.size(), want.gradients.size());
    for (std::size_t i = 0; i < want.gradients.size(); ++i) {
      // Some are zero in theory, such as that of attention's key bias.
      EXPECT_TRUE(
          near_gradient(got.gradients[i], want.gradients[i], 1e-5, want.largest_gradient / 20))
          << "gradient " << i;
    }
    const Shape all{want.weights.size()};
    EXPECT_TRUE(near(Array::from(got.weights, all), Array::from(want.weights, all)));
  });
}

TEST(LayerTable, WorksInsideAPerRowBranch) {
  for_each_case([](const LayerCase& c, const CaseInputs& fixture) {
    const std::vector<Layer> branches{c.make(), c.make(), c.make()};
    std::vector<Branch> firsts;
    for (const Layer& layer : branches)
      firsts.emplace_back([layer](const Tensors& in) { return layer.call(in)[0]; });
    Tensors inputs = fixture.inputs;
    inputs.insert(inputs.begin(), row_index());
    const Model model(inputs, SwitchCase(firsts)(inputs));
    const std::vector<int> route{0, 0, 1, 0, 0};
    std::vector<Array> arrays = fixture.arrays;
    arrays.insert(arrays.begin(), ints(route));

    const Array got = model.predict(arrays)[0];
    const std::vector<Array> alone{fixture.predict(branches[0]), fixture.predict(branches[1])};
    for (Index row = 0; row < rows; ++row)
      EXPECT_TRUE(near(got.rows(row, row + 1), alone[route[row]].rows(row, row + 1)));

    const std::vector<double> idle = snapshot(branches[2]);
    if (layer_as<EncodingLayer>(branches[0]) != nullptr) return;
    model.compile({.optimizer = "adamw", .loss = "mse"});
    model.train_on_batch(arrays, noise(got.shape(), 9));
    EXPECT_EQ(snapshot(branches[2]), idle);
    for (const double value : snapshot(model)) ASSERT_TRUE(std::isfinite(value));
  });
}

TEST(LayerTable, EveryLayerHasACase) {
  std::set<std::string> covered;
  for_each_case([&](const LayerCase& c, const CaseInputs&) {
    covered.insert(state_of(c.make()).class_name);
  });
  for (const LayerFactory factory : prediction_only_layers())
    covered.insert(factory()->class_name());
  for (const auto& [name, factory] : layer_factories())
    EXPECT_TRUE(covered.contains(name)) << name << " has no case";
}

}  // namespace

}  // namespace switchyard::tests
