#include <switchyard/layers/categories.hpp>

#include "cli/command_line.hpp"

namespace switchyard::tests {
namespace {

TEST_F(CommandLine, PredictsARowForEachRowOfATable) {
  write_text(folder / "new.csv", "age,dose,treatment\n1,.5,pill\n2,1.5,rest\n3,-2,rest\n");
  EXPECT_TRUE(fails("predict model.keras --data new.csv", "--labels"));
  ASSERT_EQ(run("predict model.keras --data new.csv --labels treatment=pill,rest --target outcome "
                "--labels outcome=ill,well"),
            0)
      << err;
  const Table table = printed_table();
  ASSERT_EQ(table.columns(), (std::vector<std::string>{"'=heads_0", "'=heads_1", "outcome"}));
  const Array want = predicted_by(model);
  EXPECT_TRUE(near(table.numbers(table.columns_except({"outcome"})), want));
  const std::vector<double> labels = values_of(table.labels("outcome", {"ill", "well"}).indices);
  for (int row = 0; row < 3; ++row) EXPECT_EQ(labels[row], values_of(want)[2 * row + 1] > 0.5);
}

TEST_F(CommandLine, AFileThatLacksALabelDoesNotShiftTheOthers) {
  write_text(folder / "few.csv", "age,dose,treatment,outcome\n1,.5,0,well\n");
  EXPECT_TRUE(fails("evaluate model.keras --data few.csv --target outcome", "--labels"));
  ASSERT_EQ(run("evaluate model.keras --data few.csv --target outcome --labels Outcome=ill,well"),
            0);
  EXPECT_NEAR(printed("loss"), -std::log(values_of(predicted_by(model))[1]), 1e-5);
}

TEST_F(CommandLine, ATrainedModelKnowsItsColumnsAndLabels) {
  write_text(folder / "train.csv", ",age,sex,treatment,outcome\n0,1,f,pill,well\n1,2,m,rest,ill\n");
  ASSERT_EQ(run("fit model.keras --data train.csv --target outcome --labels treatment=pill,rest "
                "--labels sex=m,f -o a.keras"),
            0)
      << err;
  // Released files hold these keys.
  const Metadata released{{"switchyard.columns measures", {"age", "sex"}},
                          {"switchyard.labels input measures 1", {"m", "f"}},
                          {"switchyard.labels input treatment 0", {"pill", "rest"}},
                          {"switchyard.labels output 0", {"ill", "well"}}};
  Metadata later{{"switchyard.table columns", {"age", "sex", "treatment", "outcome"}},
                 {"switchyard.table header", {"yes"}},
                 {"switchyard.table targets", {"outcome"}},
                 {"switchyard.sources measures", {"age", "sex"}},
                 {"switchyard.sources treatment", {"treatment"}},
                 {"switchyard.means measures", {"1.5", "0.5"}},
                 {"switchyard.means treatment", {"0"}}};
  later.insert(released.begin(), released.end());
  const Model trained = load_model(folder / "a.keras");
  EXPECT_EQ(trained.metadata(), later);
  trained.metadata() = released;
  trained.save(folder / "a.keras");
  const Array want = load_model(folder / "a.keras").predict({floats({5, 1}, {1, 2}), ints({1})});

  write_text(folder / "new.csv", "Outcome;Sex;Note;Treatment;AGE\nwell;f;late;rest;5\n");
  ASSERT_EQ(run("predict a.keras --data new.csv"), 0) << err;
  EXPECT_TRUE(near(printed_table().numbers(printed_table().columns()), want));
  ASSERT_EQ(run("evaluate a.keras --data new.csv --target outcome"), 0) << err;
  EXPECT_NEAR(printed("loss"), -std::log(values_of(want)[1]), 1e-5);
  EXPECT_TRUE(fails("predict a.keras --data new.csv --labels sex=F,M", "sex=m,f"));

  write_text(folder / "other.csv", "height,sex,treatment,outcome\n5,f,rest,cured\n");
  EXPECT_TRUE(fails("predict a.keras --data other.csv --drop outcome", "missing or left out: age"));
  write_text(folder / "other.csv", "age,sex,treatment,outcome\n5,f,rest,cured\n5,f,rest,well\n");
  EXPECT_TRUE(fails("evaluate a.keras --data other.csv --target outcome", "cured"));
}

TEST_F(CommandLine, ATargetNamedLikeAnOutputGoesToIt) {
  const Tensor x = Input({1});
  const Model two(
      x, {Activation("linear", {.name = "price"})(x), Activation("linear", {.name = "rent"})(x)});
  two.save(folder / "two.keras");
  write_text(folder / "flats.csv", "size,Rent,cost\n1,3,11\n");
  const std::string command = "evaluate two.keras --data flats.csv --target rent --target cost";
  ASSERT_EQ(run(command + " --loss mae --metric mse --metric mape"), 0) << err;
  EXPECT_EQ(printed("rent_loss"), 2);
  EXPECT_EQ(printed("price_loss"), 10);
  EXPECT_EQ(printed("rent_mse"), 4);
  EXPECT_TRUE(fails(command + " -q", "give --loss"));
}

TEST_F(CommandLine, OneValueStandsForTwoClassesButNotForNumbersWithUnits) {
  Sequential({Input({1}), Activation("sigmoid")}).save(folder / "one.keras");
  write_text(folder / "sales.csv", "x,y\n-3,$900\n3,$1200\n");
  EXPECT_TRUE(fails("evaluate one.keras --data sales.csv --target y --loss mse", "units"));
  ASSERT_EQ(
      run("evaluate one.keras --data sales.csv --target y --labels 'y=$900,$1200' --loss mae"), 0)
      << err;
  EXPECT_NEAR(printed("loss"), 1 / (1 + std::exp(3)), 1e-6);
  EXPECT_TRUE(fails("predict one.keras --data sales.csv --target y --labels y=a,b,c", "2 classes"));
}

TEST_F(CommandLine, AFileWithoutAHeaderIsNeverMatchedByName) {
  const Sequential sum({Input({2}), Dense(1, {.kernel_initializer = "ones"})});
  sum.compile({.optimizer = optimizers::SGD({.learning_rate = 0}), .loss = "mse"});
  sum.save(folder / "sum.keras");
  write_text(folder / "train.csv", "id,1,2,y\n7,1,2,3\n");
  ASSERT_EQ(run("fit sum.keras --data train.csv --header --drop id --target y -o a.keras"), 0)
      << err;
  write_text(folder / "bare.csv", "70,1.5,2.5\n");
  ASSERT_EQ(run("predict a.keras --data bare.csv --drop 1"), 0) << err;
  EXPECT_TRUE(out.ends_with("\n4\n")) << out;
}

TEST_F(CommandLine, ATextInputTakesItsColumnAsItIsWritten) {
  const Tensor review = Input({.shape = {1}, .name = "review", .text = true}), stars = Input({1});
  const TextVectorization counts({.output_mode = "count", .vocabulary = {"good", "007"}});
  Model({review, stars}, counts(review) * stars).save(folder / "reviews.keras");
  write_text(folder / "reviews.csv", "Stars;Review\n2;\"Good; so good\"\n3;007\n4;\n");
  ASSERT_EQ(run("predict reviews.keras --data reviews.csv"), 0) << err;
  EXPECT_TRUE(near(printed_table().numbers(printed_table().columns()),
                   floats({2, 4, 0, 0, 0, 3, 0, 0, 0}, {3, 3})));
}

}  // namespace
}  // namespace switchyard::tests
