// How the outputs of branches are scored.
#include "support/support.hpp"

namespace switchyard::tests {
namespace {

Layer sure_of_class_0(const char* activation, int classes) {
  const Dense head(classes, {.activation = activation, .use_bias = false});
  (void)head(Input({1}));
  std::vector<float> kernel(classes);
  kernel[0] = 50;
  head.set_weights({floats(kernel, {1, classes})});
  return head;
}

// Clipped probabilities would give a loss of 16 and no gradient.
TEST(Heads, AConfidentlyWrongBranchIsScoredFromItsLogits) {
  struct Kind {
    const char* activation;
    const char* loss;
    int classes;
    Array target, gradient;
  };
  for (const Kind& kind :
       {Kind{"softmax", "sparse_categorical_crossentropy", 2, ints({1}), floats({1, -1}, {1, 2})},
        Kind{"softmax", "categorical_crossentropy", 2, floats({0, 1}, {1, 2}),
             floats({1, -1}, {1, 2})},
        Kind{"sigmoid", "binary_crossentropy", 1, floats({0}), floats({1}, {1, 1})}}) {
    const auto check = [&](const Tensor& index) {
      const Layer head = sure_of_class_0(kind.activation, kind.classes);
      const Layer other = sure_of_class_0(kind.activation, kind.classes);
      const Tensor x = Input({1});
      const SwitchCase inner({other, head});
      const Model model(
          {x, index},
          SwitchCase({other, [&](const Tensor& t) { return inner(index, t); }})(index, x));
      model.compile({.loss = kind.loss});
      const Feed feed{floats({1}, {1, 1}), ints({1})};
      EXPECT_NEAR(model.test_on_batch(feed, kind.target).at("loss"), 50, 1e-4) << kind.loss;
      const Gradients gradients = model.gradients(feed, kind.target);
      EXPECT_TRUE(near_gradient(gradients.at(head.weights()[0]), kind.gradient)) << kind.loss;
      EXPECT_FALSE(gradients.contains(other.weights()[0]));
    };
    check(row_index());
    check(batch_index());
    on_reference_path([&] { check(row_index()); });
  }
}

TEST(Heads, ASoftmaxAlongABranchsRowsOrInSomeBranchesStaysThere) {
  const Tensor x = Input({.shape = {}});
  const Tensor index = row_index();
  const auto share = [&] { return ops::softmax(x); };
  const Tensor outer = ops::sigmoid(x);
  const Model model(
      {x, index},
      {ops::switch_case(index, {share, share}),
       ops::switch_case(index, {[&] { return ops::sigmoid(x); }, [&] { return x; }}),
       ops::switch_case(index, {[&] { return ops::sigmoid(x); }, [&] { return outer; }})});
  const Outputs y = model.predict({floats({0, 0, 0}), ints({0, 1, 0})});
  EXPECT_TRUE(near(y[0], floats({0.5, 1, 0.5})));
  EXPECT_TRUE(near(y[1], floats({0.5, 0, 0.5})));
  EXPECT_TRUE(near(y[2], floats({0.5, 0.5, 0.5})));
}

TEST(Heads, AccuracyFollowsTheWidthOfTheBranchThatRan) {
  const Tensor x = Input({3});
  const Tensor index = batch_index();
  const auto first = [](const Tensor& t) { return ops::slice(t, {{}, {0, 1}}); };
  const Model model({x, index}, SwitchCase({first, [](const Tensor& t) { return t; }})(index, x));
  model.compile({.metrics = {"accuracy"}});
  const Array scores = floats({0.9, 0, 0.1, 0.2, 0.7, 0.1, 0.6, 0.1, 0.3, 0.1, 0.1, 0.8}, {4, 3});
  const auto accuracy = [&](int branch, const Array& targets) {
    return model.test_on_batch({scores, ints({branch})}, targets).at("accuracy");
  };
  for (const Shape& shape : {Shape{4}, Shape{4, 1}}) {
    EXPECT_EQ(accuracy(0, floats({1, 1, 0, 1}, shape)), 0.25);
    EXPECT_EQ(accuracy(1, ints({0, 1, 0, 0}, shape)), 0.75);
  }
  EXPECT_EQ(accuracy(1, floats({1, 0, 0, 0, 1, 0, 0, 1, 0, 0, 1, 0}, {4, 3})), 0.5);

  model.compile({.loss = "sparse_categorical_crossentropy"});
  EXPECT_NEAR(model.test_on_batch({scores.rows(1, 2), ints({1})}, ints({1}, {1, 1})).at("loss"),
              -std::log(0.7), 1e-5);
}

}  // namespace
}  // namespace switchyard::tests
