// Gaps, texts, series and other spellings, as public data sets have them.
#include <regex>
#include <switchyard/layers/categories.hpp>
#include <switchyard/layers/preprocessing.hpp>
#include <switchyard/layers/reshaping.hpp>
#include <switchyard/table_feed.hpp>

#include "cli/command_line.hpp"

namespace switchyard::tests {
namespace {

// Its models learn nothing, and most give their input as the digits of one number.
class PublishedTables : public CommandLine {
 protected:
  void use(const Model& chosen, const char* loss = "mae") {
    chosen.compile({.optimizer = optimizers::SGD({.learning_rate = 0}), .loss = loss});
    chosen.save(folder / "m.keras");
  }
  void use_digits(const InputOptions& input, const std::vector<float>& places = {10, 1}) {
    const Dense sum(1, {.name = "n"});
    const Sequential digits({Input(input), Flatten(), sum});
    sum.weights()[0].assign(column(places));
    use(digits);
  }

  int on(const std::string& table, const std::string& command) {
    write_text(folder / "t.csv", table);
    return run(command + " --data t.csv");
  }
  int fit(const std::string& table, const std::string& options) {
    return on(table, "fit m.keras -o a.keras " + options);
  }
  // What it prints, or else its error.
  std::string predict(const std::string& table, const std::string& options = "") {
    return on(table, "predict a.keras -q " + options) == 0 ? out : err;
  }
  double loss_on(const std::string& table, const std::string& options = "") {
    return on(table, "evaluate a.keras " + options) == 0 ? printed("loss") : NAN;
  }
};

const char* const gaps = "a,b,y\n2,?,24\n,3,43\n6,5,65\nNA,NaN,44\n4,4,\n";

TEST_F(PublishedTables, AGapIsAnErrorThatNamesIt) {
  use_digits({.shape = {2}});
  EXPECT_EQ(fit(gaps, "--target y"), 1);
  EXPECT_TRUE(says(err, R"(line 2, column 2 ("b"): "?")") && says(err, "--missing")) << err;
  EXPECT_EQ(fit("a,b,y\n1,2,3\n1,inf,3\n", "--target y --missing mean"), 1);
  EXPECT_EQ(fit("a,b,y\n1,2,3\n1,2\n", "--target y --missing mean"), 1);
  EXPECT_EQ(fit("a,b,y\n1,,3\n1,,3\n", "--target y --missing mean"), 1);
  EXPECT_TRUE(says(err, "no mean")) << err;
}

TEST_F(PublishedTables, GapsGetTheMeansOfTheTrainingFile) {
  use_digits({.shape = {2}});
  ASSERT_EQ(fit(gaps, "--target y --missing mean"), 0) << err;
  EXPECT_TRUE(says(err, "2 gap(s) in column \"a\"") && says(err, "1 row(s) with no target")) << err;
  EXPECT_EQ(loss_on(gaps), 0) << err;
  EXPECT_EQ(predict("b,a\n9,\n,9\n"), "n\n49\n94\n");
  EXPECT_TRUE(says(predict("b,a\n9,\n", "--missing error"), "empty"));
}

TEST_F(PublishedTables, RowsWithGapsAreSkipped) {
  use_digits({.shape = {2}});
  ASSERT_EQ(fit(gaps, "--target y --missing skip"), 0) << err;
  EXPECT_TRUE(says(err, "3 row(s) with a gap") && says(err, "1 row(s) with no target")) << err;
  EXPECT_EQ(loss_on(gaps), 0) << err;
  EXPECT_EQ(predict(gaps, "--keep y"), "y,n\n65,65\n,44\n");
  EXPECT_TRUE(says(err, "warning") && says(err, "3 row(s)") && says(err, "line 2")) << err;
}

TEST_F(PublishedTables, AGapAmongIndicesGetsTheCommonestLabel) {
  use_digits({.shape = {2}, .dtype = int32});
  ASSERT_EQ(fit("a,b,y\nu,1,0\nv,2,0\nw,2,0\nw,2,0\n", "--target y --missing mean"), 0) << err;
  EXPECT_EQ(predict("a,b\n?,?\n"), "n\n22\n");
}

TEST_F(PublishedTables, TextsAreNumberedInSortedOrder) {
  use_digits({.shape = {2}});
  ASSERT_EQ(fit("class,sex,y\n3rd,m,>50K\n1st,f,<=50K\n2nd,m,<=50K\n", "--target y"), 0) << err;
  EXPECT_TRUE(says(err, "class=1st,2nd,3rd") && says(err, "y=<=50K,>50K")) << err;
  EXPECT_EQ(predict("sex,class\nm,3rd\n"), "n\n21\n");
  EXPECT_EQ(predict("2nd,f\n"), "n\n10\n");
  EXPECT_TRUE(says(predict("sex,class\nm,crew\n"), R"(line 2, column 2 ("class"): "crew")"));

  for (const auto& [cells, words] : {std::pair<std::string, std::string>{"7,1,0\nx", "\"x\""},
                                     {"x,1,0\ny,1,0\n7", "\"x\""},
                                     {"$900,1,0\n$1200", "units"},
                                     {"9 kg,1,0\n12 kg,1,0\n1 g,1,0\n2 g", "units"},
                                     {"\u22121.5,1,0\n\u22122", "signs"},
                                     {"\uFF19,1,0\n\uFF11", "plainly"},
                                     {"no,1,0\n\uFF4E\uFF4F", "nearly"}}) {
    EXPECT_EQ(fit("a,b,y\n" + cells + ",1,0\n", "--target y --header"), 1) << cells;
    EXPECT_TRUE(says(err, words)) << err;
  }

  std::string dated = "day,b,y\n";
  for (int day = 1; day <= 20; ++day) dated += "2024-01-" + std::to_string(day) + ",1,0\n";
  ASSERT_EQ(fit(dated, "--target y -q"), 0) << err;
  EXPECT_TRUE(says(err, "\"day\"") && says(err, "names or dates")) << err;
}

TEST_F(PublishedTables, LaterFilesNeedNoOption) {
  use_digits({.shape = {2}});
  ASSERT_EQ(fit("7,12,1,2\n8,34,3,4\n", "--drop 1 --target 2"), 0) << err;
  EXPECT_EQ(loss_on("9,57,5,6\n"), 1) << err;
  for (const char* later : {"9,0,5,6\n", "9,5,6\n", "5,6\n", "id,y,a,b\n9,0,5,6\n"})
    EXPECT_EQ(predict(later), "n\n56\n") << later;
  EXPECT_EQ(predict("5,6,0\n", "--target 3"), "n\n56\n");
  EXPECT_TRUE(predict("9,5,6\n") == "n\n56\n" && says(err, "taken to lack the target"));

  ASSERT_EQ(fit("a;b;y\n1.000;2.000;1\n", "--target y --decimal ."), 0) << err;
  EXPECT_EQ(predict("a;b\n1.500;2.000\n"), "n\n17\n");
  EXPECT_TRUE(std::isnan(loss_on("a;b\n1;2\n")) && says(err, "\"y\", the target in training"));

  use(Sequential({Input({2}), Activation("softmax")}), "categorical_crossentropy");
  ASSERT_EQ(fit("a,b,y\n0,0,u\n0,0,v\n", "--target y --one-hot"), 0) << err;
  EXPECT_NEAR(loss_on("a,b,y\n0,0,v\n"), std::log(2), 1e-6) << err;
  EXPECT_NEAR(loss_on("a,b,y\n0,0,v\n", "--loss sparse_categorical_crossentropy"), std::log(2),
              1e-6);
}

TEST_F(PublishedTables, OtherNamesAndEmptyRowsGetAWarningThatIsNeverHidden) {
  use_digits({.shape = {2}});
  ASSERT_EQ(fit("petal_length,petal_width,y\n1,2,3\n", "--target y"), 0) << err;
  EXPECT_EQ(predict("Petal.Width,Petal.Length\n1,2\n,\n"), "n\n21\n");
  EXPECT_EQ(err, "");
  EXPECT_EQ(predict("zip,income\n1,2\n"), "n\n12\n");
  EXPECT_TRUE(says(err, "warning") && says(err, "petal_length")) << err;
  EXPECT_EQ(predict("y,zip,income\n9,1,2\n"), "n\n12\n");
  EXPECT_EQ(predict("petal length,petal width\r\n1,2\r\n\r\n,\r\n3,4\r\n"), "n\n12\n34\n");
  EXPECT_TRUE(says(err, "warning") && says(err, "line 4")) << err;
}

TEST_F(PublishedTables, AWindowIsRowsInARowWithTheNextTarget) {
  const std::string series = "day,t\nmo,1\ntu,2\nwe,4\nth,8\n";
  for (const InputOptions& input :
       {InputOptions{.shape = {2, 1}}, {.shape = {2}}, {.batch_shape = Shape{1, 2, 1}}}) {
    use_digits(input);
    ASSERT_EQ(fit(series, "--target t --drop day --window 2"), 0) << err;
    EXPECT_EQ(loss_on(series), ((12 - 4) + (24 - 8)) / 2) << err;
    EXPECT_EQ(predict(series, "--keep day"), "day,n\ntu,12\nwe,24\nth,48\n");
  }
  EXPECT_TRUE(says(predict("t\n1\n"), "too few for a window of 2"));

  use_digits({.shape = {2, 2}}, {1000, 100, 10, 1});
  const std::string broken = "a,t\n1,2\n3,4\n5,6\n?,7\n8,9\n1,1\n2,2\n";
  ASSERT_EQ(fit(broken, "--target t --window 2 --missing skip --validation-split 0.3"), 0) << err;
  EXPECT_TRUE(says(err, "2 window(s) with a gap")) << err;
  EXPECT_EQ(predict(broken), "n\n1234\n3456\n8911\n1122\n");
  EXPECT_EQ(fit(broken, "--target t --drop a --window 4"), 1);
}

TEST_F(PublishedTables, WindowsTrainAsTheirCopiesDo) {
  constexpr int rows = 3000, length = 100;
  const Array series = noise({rows, 1});
  write_csv(folder / "t.csv", {{"t", series}});
  std::vector<float> copies;
  for (int i = 0; i + length <= rows; ++i) {
    const auto window = series.values<float>().subspan(i, length);
    copies.insert(copies.end(), window.begin(), window.end());
  }
  const Array x = floats(copies, {rows - length + 1, length, 1});
  const Sequential chain({Input({length, 1}), Normalization(), Flatten(), Dense(1)});
  chain.compile({.loss = "mse"});
  chain.save(folder / "m.keras");
  ASSERT_EQ(run("fit m.keras --data t.csv --target t --window 100 --adapt -o a.keras"), 0) << err;
  chain.adapt(x.rows(0, rows - length));
  chain.fit(x.rows(0, rows - length), series.rows(length, rows), {.verbose = 0});
  ASSERT_EQ(run("predict a.keras --data t.csv"), 0) << err;
  EXPECT_TRUE(near(printed_table().numbers(printed_table().columns()), chain.predict(x)));
}

TEST_F(PublishedTables, KeptColumnsStayTextAndASigmoidGetsItsLabel) {
  use(Sequential({Input({1}), Activation("sigmoid", {.name = "p"})}), "binary_crossentropy");
  ASSERT_EQ(fit("x,y\n-2,no\n3,yes\n", "--target y"), 0) << err;
  EXPECT_EQ(predict("id,x,y\n007,-200,=1+1\n-5,200,\"a,b\"\n", "--keep id --keep y --target y"),
            "id,y,p,predicted_y\n007,'=1+1,0,no\n-5,\"a,b\",1,yes\n");
  ASSERT_EQ(on("id,x\n7,0\n", "predict m.keras --keep id"), 0) << err;
  EXPECT_EQ(out, "id,p\n7,0.5\n");

  use_digits({.shape = {2}});
  ASSERT_EQ(fit("a,b,y\n1,2,no\n3,4,yes\n", "--target y"), 0) << err;
  EXPECT_EQ(predict("a,b\n1,2\n", "--target y"), "n\n12\n");
}

TEST_F(PublishedTables, BinaryCrossentropyRefusesLabelsThatCountOutsideZeroToOne) {
  const Sequential chance({Input({1}), Dense(1, "sigmoid")});
  const Array x = column({1, 2});
  for (const char* loss : {"binary_crossentropy", "binary_focal_crossentropy", "crossentropy"}) {
    chance.compile({.loss = loss});
    EXPECT_TRUE(refuses([&] { chance.fit(x, ints({1, 2})); }, {"holds 2", "0 to 1"})) << loss;
    EXPECT_TRUE(refuses([&] { chance.train_on_batch(x, floats({-1, 1})); }, {"holds -1"}));
    EXPECT_NO_THROW(chance.train_on_batch(x, floats({-1, 0.3F}), floats({0, 1})));
  }
}

TEST_F(PublishedTables, FitAdaptsOrWarns) {
  use(Sequential({Input({1}), Normalization({.name = "n"})}));
  const std::string table = "mass,y\n1000,0\n3000,0\n";
  ASSERT_EQ(fit(table, "--target y -q"), 0) << err;
  EXPECT_TRUE(says(err, "never adapted") && says(err, "Normalization \"n\"")) << err;
  ASSERT_EQ(fit(table, "--target y --adapt"), 0) << err;
  EXPECT_FALSE(says(err, "never adapted")) << err;
  EXPECT_EQ(predict(table), "n\n-1\n1\n");
  EXPECT_TRUE(
      fails("fit model.keras -x x.npy -x t.npy -y y.npy --adapt -o a.keras", "no preprocessing"));
}

TEST(Adapt, EachLayerSeesWhatReachesIt) {
  const Tensor x = Input({2}), word = Input({.shape = {1}, .text = true});
  const Normalization inner, alone;
  const Discretization bins({.num_bins = 4}), bins_alone({.num_bins = 4});
  const StringLookup words({.max_tokens = 5}), given({.vocabulary = {"z"}});
  const Sequential nested({Rescaling(3.0), inner});
  const Model model({x, word}, {bins(nested(x)), words(word), given(word)});
  const Array values = noise({70, 2});
  std::vector<std::string> texts(70, "a");
  texts.back() = "b";
  model.adapt({values, Array::from(texts, {70, 1})});

  alone.adapt(Sequential({Rescaling(3.0)}).predict(values));
  EXPECT_EQ(snapshot(inner), snapshot(alone));
  bins_alone.adapt(nested.predict(values));
  EXPECT_EQ(bins.bin_boundaries(), bins_alone.bin_boundaries());
  EXPECT_EQ(words.vocabulary(), (std::vector<std::string>{"[UNK]", "a", "b"}));
  EXPECT_EQ(given.vocabulary(), (std::vector<std::string>{"[UNK]", "z"}));

  const Tensor route = row_index();
  const Model routed({x, route}, SwitchCase({Normalization(), Dense(2)})(route, x));
  EXPECT_TRUE(refuses([&] { routed.adapt({values, labels({70}, 2)}); }, {"inside a branch"}));
}

TEST_F(PublishedTables, TheLibraryPredictsWithNamesAndLabelsInAnyEncoding) {
  use_digits({.shape = {2}, .name = "pair"});
  ASSERT_EQ(fit("\"a,%\",b,y\n\xe9,2,0\nz,4,0\n", "--target y --missing mean"), 0) << err;
  write_text(folder / "t.csv", "b,\"a,%\"\n,\xe9\n");
  const std::vector<CsvColumn> columns =
      predict_table(load_model(folder / "a.keras"), folder / "t.csv", {.verbose = false});
  EXPECT_TRUE(near(columns[0].values, floats({13}, {1, 1})));
}

TEST_F(PublishedTables, AnExportPredictsWithLabelsAndMeansAsItsModelDoes) {
  const std::string table = "sex,age,lived\nm,1,no\nf,?,yes\nf,5,yes\n";
  for (const int units : {1, 2}) {
    const Dense score(units, {.activation = units == 1 ? "sigmoid" : "softmax", .name = "p"});
    const Sequential classifier({Input({2}), score});
    // Only the mean age of 3, and not a 0, puts the second row on the side of "yes".
    score.weights()[0].assign(units == 1 ? floats({-4, 1}, {2, 1}) : floats({0, -4, 0, 1}, {2, 2}));
    use(classifier, "crossentropy");
    ASSERT_EQ(fit(table, "--target lived --missing mean"), 0) << err;
    ASSERT_EQ(run("export a.keras -o a.safetensors"), 0) << err;

    const std::string expected = predict(table, "--target lived");
    EXPECT_TRUE(std::regex_match(expected, std::regex(".*,lived\n.*,no\n.*,yes\n.*,yes\n")))
        << expected;
    ASSERT_EQ(on(table, "predict a.safetensors -q --target lived"), 0) << err;
    EXPECT_EQ(out, expected);
  }
}

}  // namespace
}  // namespace switchyard::tests
