// Taking the branches of a switch, cutting, cloning and blending.
#include <switchyard/layers/embedding.hpp>
#include <switchyard/layers/pooling.hpp>
#include <switchyard/layers/recurrent.hpp>
#include <switchyard/layers/sequences.hpp>

#include "models/saved_files.hpp"

namespace switchyard::tests {
namespace {

using Names = std::vector<std::string>;

// The same model, with the switch "heads" made anew from its branches.
Model rebuilt(const Model& model, const Tensors& arguments, bool per_token = false) {
  const Layer heads = model.get_layer("heads");
  const SwitchCase again(branches_of(heads),
                         {.default_branch = default_branch_of(heads), .per_token = per_token});
  return {model.inputs(), again.call(arguments)};
}

TEST(BranchesOf, GivesLayersAndFunctionsWithTheirKeys) {
  const Tensor index = row_index(), a = Input({2}), b = Input({2});
  const Variable gain(floats({2, 3}));
  const Tensor left = Input({2}), right = Input({2});
  const Model both({left, right}, Dense(2)(left - right));
  const SwitchCase heads(
      {{7, both},
       {3, [&](const Tensor&, const Tensor& v) { return Dense(2)(v * gain); }},
       {-1, [&](const Tensor& u, const Tensor& v) { return both(v, u); }},
       {4, [] { return ops::ones({2}); }}},
      {.default_branch = [](const Tensor& u, const Tensor&) { return u; }, .name = "heads"});
  const Model built({index, a, b}, heads(index, a, b));
  const Array keys = ints({7, 3, -1, 4, 9}), u = noise({5, 2}), v = noise({5, 2}, 2);
  for (const Model& model : {built, reloaded(built)}) {
    std::vector<int> found;
    for (const Branch& branch : branches_of(model.get_layer("heads")))
      found.push_back(*branch.key());
    EXPECT_EQ(found, (std::vector{7, 3, -1, 4}));
    const Model again = rebuilt(model, model.inputs());
    EXPECT_EQ(again.count_params(), model.count_params());
    const Array want = built.predict({keys, u, v});
    EXPECT_TRUE(near(reloaded(again).predict({keys, u, v}), want));
    // They work in a graph of other Inputs too, and in the other mode.
    const Tensor one = batch_index();
    const SwitchCase for_batch(branches_of(model.get_layer("heads")));
    EXPECT_TRUE(
        near(Model({one, left, right}, for_batch(one, left, right)).predict({ints({3}), u, v}),
             built.predict({ints({3, 3, 3, 3, 3}), u, v})));
  }
}

TEST(BranchesOf, ALayerTakesNewShapesAndAFunctionChecksThem) {
  const Tensor index = row_index(), x = Input({4});
  const SwitchCase heads(
      {Dense(4), [](const Tensor& t) { return t / std::int64_t{t.shape()[1]}; }});
  (void)heads(index, x);
  const std::vector<Branch> branches = branches_of(heads);
  EXPECT_EQ(branches[0].callable()({Input({5, 4})})[0].shape(), (Shape{None, 5, 4}));
  EXPECT_TRUE(refuses([&] { branches[1].callable()({Input({5})}); }, {"(None, 4)", "(None, 5)"}));
  EXPECT_TRUE(refuses([&] { branches[1].callable()({x, x}); }, {"takes 1", "given 2"}));
  EXPECT_FALSE(default_branch_of(heads).defined());
}

TEST(BranchesOf, KeepsCapturesAndMasks) {
  const Tensor index = row_index(), x = Input({3, 1}), offset = Input({3, 1});
  const Tensor masked = Masking(0, {.name = "masked"})(x);
  const SwitchCase heads({[](const Tensor& t) { return Dense(1)(Dense(2)(t)); },
                          [&](const Tensor& t) { return t + offset; }},
                         {.name = "heads"});
  const Model built({index, x, offset}, heads(index, masked));
  const Array keys = ints({0, 1}), steps = floats({1, 2, 0, 3, 0, 0}, {2, 3, 1}),
              shift = noise({2, 3, 1});
  const auto pooled = [&](const Model& model) -> Array {
    return Model(model.inputs(), GlobalAveragePooling1D()(model.outputs()[0]))
        .predict({keys, steps, shift});
  };
  EXPECT_TRUE(near(pooled(rebuilt(built, {index, masked})), pooled(built)));
  const Model loaded = reloaded(built);
  const Tensors in = loaded.inputs();
  EXPECT_TRUE(
      near(pooled(rebuilt(loaded, {in[0], loaded.output_of("masked"), in[2]})), pooled(built)));
}

TEST(BranchesOf, ASwitchOfTokensIsSavedAndRebuilt) {
  const Tensor index = Input({.batch_shape = {2, 3}, .dtype = int32});
  const Tensor x = Input({.batch_shape = {2, 3, 2}});
  const SwitchCase heads({Dense(2), [](const Tensor& t) { return -t; }},
                         {.name = "heads", .per_token = true});
  const Model built({index, x}, heads(index, Masking(0, {.name = "masked"})(x)));
  const Model loaded = reloaded(built);
  const Array keys = labels({2, 3}, 2), tokens = noise({2, 3, 2});
  const Array want = built.predict({keys, tokens});
  EXPECT_TRUE(near(loaded.predict({keys, tokens}), want));
  EXPECT_TRUE(near(rebuilt(loaded, {loaded.inputs()[0], loaded.output_of("masked")}, true)
                       .predict({keys, tokens}),
                   want));
}

TEST(BranchesOf, RefusesWhatHasNone) {
  EXPECT_TRUE(refuses([] { branches_of(Dense(1)); }, {"Dense", "not a SwitchCase"}));
  const SwitchCase heads({Dense(1), Dense(1)});
  EXPECT_TRUE(refuses([&] { branches_of(heads); }, {"not been called"}));
  (void)heads(ops::constant(1), Input({1}));
  EXPECT_TRUE(refuses([&] { branches_of(heads); }, {"only one branch"}));
}

TEST(Experts, SaveTheirOptions) {
  const Tensor x = Input({3});
  const MixtureOfExperts layer({Dense(2), Dense(2), Dense(2)},
                               {.top_k = 2, .normalize_gates = true, .return_choices = true});
  const Model model(x, layer.call({x}));
  const Outputs want = model.predict(noise({4, 3})), got = reloaded(model).predict(noise({4, 3}));
  for (const int i : {0, 1, 2}) EXPECT_TRUE(near(got[i], want[i]));
}

TEST(Cut, AModelStartsInTheMiddleOfAnother) {
  const Tensor x = Input({3}), task = row_index("task");
  const Tensor trunk = Dense(4, {.activation = "tanh", .name = "trunk"})(x);
  const auto residual = [&] { return Dense(4)(trunk) + trunk; };
  const Model model =
      reloaded({{x, task}, SwitchCase({Dense(4), residual}, {.name = "heads"})(task, trunk)});
  const Tensor middle = model.output_of("trunk");
  const Model back({middle, model.inputs()[1]}, model.outputs());
  EXPECT_EQ(back.input_names(), (Names{"trunk", "task"}));
  EXPECT_EQ(back.output_names(), Names{"heads"});
  EXPECT_EQ(back.count_params(), 40);
  EXPECT_TRUE(back.weights()[0].is(model.weights()[2]));
  const Array rows = noise({3, 3}), tasks = ints({1, 0, 1});
  const Array codes = Model(model.inputs()[0], middle).predict(rows);
  EXPECT_TRUE(near(reloaded(back).predict({codes, tasks}), model.predict({rows, tasks})));

  EXPECT_TRUE(refuses([&] { Model(middle, model.outputs()); }, {"Input \"task\""}));
  EXPECT_TRUE(refuses([&] { Model({middle, middle}, middle); }, {"input 1", "twice"}));
  EXPECT_TRUE(refuses([&] { Model(model.weights()[0], middle); }, {"input 0", "weight"}));
}

TEST(Cut, AMaskBecomesAnInput) {
  const Tensor ids = Input({.shape = {3}, .dtype = int32});
  const Tensor words = Embedding(4, 2, {.mask_zero = true, .name = "words"})(ids);
  const Tensor y = LSTM(2)(words);
  const Model back = reloaded({words, y});
  EXPECT_EQ(back.input_names(), (Names{"words", "words_mask"}));
  const Array x = ints({1, 2, 0, 3, 0, 0}, {2, 3});
  const Array vectors = Model(ids, words).predict(x);
  EXPECT_TRUE(
      near(back.predict({vectors, ints({1, 1, 0, 1, 0, 0}, {2, 3})}), Model(ids, y).predict(x)));
  EXPECT_EQ(Model(words, words * 2).input_names(), Names{"words"});
}

class Gain : public LayerImpl {
 public:
  void build(const std::vector<Shape>& shapes) override {
    gain_ = add_weight({.shape = {shapes[0][-1]}, .initializer = "ones", .name = "gain"});
  }
  Tensors call(const Tensors& inputs) override { return {inputs[0] * gain_}; }

 private:
  Variable gain_;
};

TEST(Clone, HasFreshWeightsAndTheSameSharing) {
  const Tensor x = Input({3}), task = row_index();
  const Dense shared(3, {.name = "shared"});
  const Layer gain = make_layer<Gain>(), frozen = Dense(3, {.trainable = false, .name = "frozen"});
  const Variable offset(floats({1, 2, 3}));
  const SwitchCase heads({shared, Sequential({shared, BatchNormalization()})});
  const Model model({x, task}, heads(task, gain(shared(frozen(x))) + offset));
  model.metadata()["classes"] = {"a"};
  for (const Variable& weight : model.weights())
    weight.assign(Array::from(std::vector(weight.shape().size(), 5.F), weight.shape()));

  const Model clone = clone_model(model);
  EXPECT_EQ(clone.count_params(), model.count_params());
  EXPECT_EQ(clone.metadata(), model.metadata());
  EXPECT_EQ(clone.trainable_weights().size(), model.trainable_weights().size());
  EXPECT_EQ(snapshot(clone.get_layer(gain.name())), (std::vector<double>{1, 1, 1}));
  const std::vector<Array> drawn = clone.get_layer("shared").get_weights();
  EXPECT_GT(largest_magnitude(drawn[0]), 0);
  EXPECT_LE(largest_magnitude(drawn[0]), 1);
  EXPECT_EQ(largest_magnitude(drawn[1]), 0);
  EXPECT_TRUE(near(clone.weights()[0].value(), offset.value()));

  unsigned seed = 0;
  for (const Variable& weight : model.trainable_weights())
    weight.assign(noise(weight.shape(), ++seed));
  const Array rows = noise({2, 3}), tasks = ints({0, 1});
  const Array want = model.predict({rows, tasks});
  EXPECT_FALSE(near(clone.predict({rows, tasks}), want));
  clone.set_weights(model.get_weights());
  EXPECT_TRUE(near(clone.predict({rows, tasks}), want));
  for (const Variable& weight : clone.weights()) weight.assign(Array::zeros(weight.shape()));
  EXPECT_TRUE(near(model.predict({rows, tasks}), want, 0));
}

TEST(Clone, RefusesAModelWithoutAShape) {
  EXPECT_TRUE(refuses([] { clone_model(Sequential({Dense(1)})); }, {"cannot clone", "no shape"}));
}

TEST(Blend, MovesWeightsInPlace) {
  const auto with_weights = [](float kernel, float bias) {
    const Sequential model({Input({1}), Dense(1)});
    model.set_weights({column({kernel}), floats({bias})});
    return model;
  };
  const Model target = with_weights(4, 8), source = with_weights(8, 0);
  EXPECT_TRUE(near(target.predict(column({1})), column({12})));
  target.blend_weights(source, 0.25);
  EXPECT_EQ(snapshot(target), (std::vector<double>{5, 6}));
  EXPECT_TRUE(near(target.predict(column({1})), column({11})));
  EXPECT_TRUE(refuses([&] { target.blend_weights(source, 1.5); }, {"1.5"}));
  EXPECT_TRUE(refuses(
      [&] {
        target.blend_weights(Sequential({Input({1}), Dense(2)}), 1);
      },
      {"(1, 2)", "(1, 1)"}));
  EXPECT_EQ(snapshot(target), (std::vector<double>{5, 6}));
}

}  // namespace
}  // namespace switchyard::tests
