#include <switchyard/profile.hpp>

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

using namespace ops;

// How often each op ran during `action`.
std::int64_t runs_of(const std::string& op, const std::function<void()>& action) {
  const Profile profile;
  action();
  std::int64_t calls = 0;
  for (const Profile::Entry& entry : profile.entries()) calls += entry.op == op ? entry.calls : 0;
  return calls;
}

TEST(Switch, AcceptsOnlyTheShapesOfAChoice) {
  const auto one = [] { return constant(1); };
  const auto on = [&](const Shape& shape) {
    return switch_case(Input({.batch_shape = shape, .dtype = int32}), {one});
  };
  for (const Shape& shape : {Shape{}, Shape{1}, Shape{1, 1}}) EXPECT_EQ(on(shape).shape(), Shape{});
  for (const Shape& shape : {Shape{None}, Shape{None, 1}})
    EXPECT_EQ(on(shape).shape(), Shape{None});
  for (const Shape& shape : {Shape{4}, Shape{None, 2}, Shape{1, 1, 1}})
    EXPECT_TRUE(refuses([&] { on(shape); }, {to_string(shape)}));
  EXPECT_TRUE(refuses([&] { switch_case(row_index(), {{3, one}, {3, one}}); }, {"key 3"}));
  EXPECT_TRUE(refuses([&] { switch_case(Input({.shape = {}, .dtype = int64}), {one}); },
                      {"int32", "int64"}));
}

TEST(Switch, NamesTheCallersRowOfABadIndex) {
  const Tensor outer = row_index("outer");
  const Tensor inner = row_index("inner");
  const auto one = [] { return constant(1); };
  const Model model(
      {outer, inner},
      switch_case(outer, {one, [&] { return switch_case(inner, {one}, {}, {.name = "deep"}); }}));
  EXPECT_TRUE(refuses(
      [&] {
        (void)model.predict({ints({0, 0, 0, 1, 0, 1}), ints({9, 9, 9, 0, 9, 42})},
                            {.batch_size = 3});
      },
      {"\"deep\"", "index 42", "row 5"}));
  EXPECT_TRUE(near(model.predict({ints({0, 1}), ints({9, 0})}), ints({1, 1})));
}

TEST(Switch, BranchesMustAgreeWhereTheyMust) {
  const Tensor x = Input({2});
  const auto same = [&] { return x; };
  const auto wider = [&] { return concatenate({x, x}, 1); };
  EXPECT_EQ(switch_case(batch_index(), {same, wider}).shape(), (Shape{None, None}));
  EXPECT_TRUE(refuses(
      [&] {
        switch_case(row_index(), {same, wider});
      },
      {"branch 1 returns (None, 4)", "branch 0 returns (None, 2)"}));
  EXPECT_TRUE(refuses(
      [&] {
        switch_case(batch_index(), {same, [&] { return cast(x, int32); }});
      },
      {"int32", "float32"}));
  EXPECT_TRUE(refuses(
      [&] {
        switch_case(batch_index(), {same, [&] { return Tensors{x, x}; }});
      },
      {"2 tensors"}));
}

TEST(Switch, GathersByOriginAndNeverBySize) {
  const Tensor x = Input({1});
  const Tensor index = row_index();
  const Tensor table = Input({.batch_shape = {3}});
  const Tensor total = sum(x);
  const Model model({x, index, table}, switch_case(index, {[&] { return x + sum(table); },
                                                           [&] { return x + total; }}));
  EXPECT_TRUE(near(model.predict({column({1, 2, 4}), ints({0, 1, 0}), floats({10, 20, 30})}),
                   column({61, 9, 64})));

  for (const Tensor& unclear : {transpose(x), slice(x, {{1, {}}}), concatenate({x, x})}) {
    EXPECT_TRUE(
        refuses([&] { switch_case(index, {[&] { return x + sum(unclear); }}); }, {"cannot tell"}));
  }
}

TEST(Switch, RoutesTokensAndNoRowsAtAll) {
  const Tensor x = Input({2, 1});
  const Tensor tokens = reshape(x, {-1, 1});
  const Model model(x,
                    reshape(cond(
                                tokens > 0, [&] { return tokens * 10; }, [&] { return -tokens; }),
                            {shape(x)[0], 2}));
  EXPECT_TRUE(
      near(model.predict(floats({1, -2, -3, 4}, {2, 2, 1})), floats({10, 2, 3, 40}, {2, 2})));
  EXPECT_EQ(model.predict(Array::zeros({0, 2, 1}))[0].shape(), (Shape{0, 2}));
}

TEST(Switch, AKnownChoiceNeverTracesTheOtherBranches) {
  const Tensor x = Input({3});
  const auto never = []() -> Tensor { throw std::logic_error("a dead branch was traced"); };
  EXPECT_TRUE(cond(
                  shape(x)[1] == 3, [&] { return x; }, never)
                  .is(x));
  EXPECT_TRUE(
      case_of(
          {{shape(x)[1] == 2, never}, {shape(x)[1] > 0, [&] { return x; }}, {sum(x) > 0, never}},
          never)
          .is(x));
  EXPECT_TRUE(refuses([&] { switch_case(constant(7), {never}); }, {"index 7"}));
}

TEST(Switch, ABranchThatNewShapesBreakFailsOnlyWhenTaken) {
  const Tensor any = Input({None});
  const Tensor index = batch_index();
  const Model inner({any, index}, switch_case(index, {[&] {
                                                        return matmul(any, ones({2, 1}));
                                                      },
                                                      [&] {
                                                        return matmul(any, ones({3, 1}));
                                                      }}));
  const Tensor three = Input({3});
  const Model outer({three, index}, inner(three, index));
  EXPECT_TRUE(near(outer.predict({floats({1, 2, 3}, {1, 3}), 1}), column({6})));
  EXPECT_TRUE(refuses(
      [&] {
        (void)outer.predict({floats({1, 2, 3}, {1, 3}), 0});
      },
      {"branch 0", "(2, 1)"}));
}

TEST(Case, ChoosesForEachRowAndRefusesWhatIsUndecided) {
  const Tensor x = Input({1});
  const std::vector<Case> cases{{x > 5, [&] { return x * 0; }}, {x > 1, [&] { return x * 2; }}};
  EXPECT_TRUE(near(Model(x, case_of(cases)).predict(column({9, 2})), column({0, 4})));
  EXPECT_TRUE(refuses(
      [&] {
        (void)Model(x, case_of(cases)).predict(column({9, 0}));
      },
      {"no predicate", "row 1"}));
  EXPECT_TRUE(
      refuses([&] { (void)Model(x, case_of(cases, {}, {.exclusive = true})).predict(column({9})); },
              {"exclusive", "0 and 1"}));
}

TEST(Passes, SinkWorkIntoTheOnlyBranchThatUsesIt) {
  for (const bool per_row : {false, true}) {
    const Tensor x = Input({1});
    const Tensor index = per_row ? row_index() : batch_index();
    const Tensor costly = ops::sin(x * 2);
    const Model model({x, index}, switch_case(index, {[&] { return x; }, [&] { return costly; }}));
    EXPECT_EQ(runs_of("elementwise", [&] { (void)model.predict({column({1}), ints({0})}); }), 0);
    EXPECT_EQ(runs_of("elementwise", [&] { (void)model.predict({column({1}), ints({1})}); }), 1);
  }
}

TEST(Passes, KeepWorkAcrossRowsOutOfPerRowBranches) {
  const Tensor x = Input({1});
  const Tensor index = row_index();
  const Array rows = column({1, 2, 4, 8});
  for (const Tensor& mixed : {softmax(x, 0), flip(x, 0), x - mean(x), take(x, argmax(x, 1), 0),
                              dropout(x, 0.5, 3), x + constant(rows)}) {
    const Array whole = Model(x, mixed).predict(rows);
    const Array got =
        Model({x, index}, switch_case(index, {[&] { return x; }, [&] { return mixed; }}))
            .predict({rows, ints({0, 0, 1, 1})});
    EXPECT_TRUE(near(got.rows(2, 4), whole.rows(2, 4)));
  }
}

TEST(Passes, FoldConstantsAndDropDeadCode) {
  const Tensor x = Input({100});
  const Tensor dead = ops::sin(x);
  const Model model(x, cond(
                           training(), [&] { return dead; },
                           [&] { return x + ops::cos(constant(noise({100}))); }));
  EXPECT_EQ(runs_of("sin", [&] { (void)model.predict(noise({1, 100})); }), 0);
  EXPECT_EQ(runs_of("cos", [&] { (void)model.predict(noise({1, 100})); }), 0);
  EXPECT_EQ(runs_of("sin", [&] { (void)model.predict(noise({1, 100}), {.training = true}); }), 1);
}

TEST(Print, RunsOnceWhereItWasWritten) {
  const Tensor x = Input({1});
  const Tensor index = row_index();
  const Tensor outside = print("outside", x);
  const Model model({x, index}, switch_case(index, {[&] { return print("inside", x); },
                                                    [&] { return outside; }}));
  EXPECT_EQ(logged([&] {
              (void)model.predict({column({1, 2}), ints({0, 0})});
            }),
            "outside [1, 2] of shape (2, 1)\ninside [1, 2] of shape (2, 1)\n");
}

TEST(Gradients, AreZerosWhereAbsent) {
  const Tensor index = batch_index();
  const Variable a(3.0F);
  const Variable b(5.0F);
  const Tensor c = constant(4.0);
  const Model model(
      index,
      gradients(switch_case(index, {[&] { return a * a * c; }, [&] { return b * b; }}), {a, b, c}));
  const auto slopes = [&](int chosen) {
    std::vector<float> values;
    for (const Array& slope : model.predict(chosen)) values.push_back(slope.item<float>());
    return values;
  };
  EXPECT_EQ(slopes(0), (std::vector<float>{24, 0, 9}));
  EXPECT_EQ(slopes(1), (std::vector<float>{0, 10, 0}));
}

TEST(Einsum, RefusesBadSubscripts) {
  const Tensor m = ones({2, 3});
  EXPECT_TRUE(refuses([&] { einsum("ij,jk", {m}); }, {"2 operands"}));
  EXPECT_TRUE(refuses([&] { einsum("ijk", {m}); }, {"ijk", "(2, 3)"}));
  EXPECT_TRUE(refuses([&] { einsum("ij->k", {m}); }, {"'k'"}));
  EXPECT_TRUE(refuses([&] { einsum("i.j", {m}); }, {"letters"}));
  EXPECT_TRUE(refuses([&] { einsum("ij,ji,jk", {m, m, m}); }, {"sizes"}));
}

TEST(Conditionals, PrintsAndProfilesSpellOutControlCharacters) {
  const Tensor x = Input({1});
  const Lambda prints([](Tensor v) { return ops::exp(ops::print("\x1b[2J", v)); },
                      {.name = "\x1b[H"});
  const Profile profile;
  std::ostringstream said;
  said << logged([&] { Model(x, prints(x)).predict(column({1})); }) << profile;
  EXPECT_NE(said.str().find("\\x1b[2J"), std::string::npos) << said.str();
  EXPECT_NE(said.str().find("\\x1b[H"), std::string::npos) << said.str();
  EXPECT_EQ(said.str().find('\x1b'), std::string::npos);
}

}  // namespace
}  // namespace switchyard::tests
