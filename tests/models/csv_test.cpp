#include <sstream>
#include <switchyard/table.hpp>

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

using Names = std::vector<std::string>;

Table table_of(const std::string& text, const CsvOptions& options = {}) {
  std::istringstream in(text);
  return read_csv(in, options);
}

std::vector<double> all_numbers(const std::string& text, const CsvOptions& options = {}) {
  const Table table = table_of(text, options);
  return values_of(table.numbers(table.columns(), float64));
}

TEST(Csv, FilesAsPeopleSaveThemGiveTheSameNumbers) {
  for (const char* text : {
           "age,daily_dose\n31,1.5\n1,-0.25\n",
           "age;daily_dose\n31;1.5\n1;-0.25",
           "age\tdaily_dose\n31\t1,5\n1\t-0,25\n",
           "age;daily_dose\n31;1,5\n1;-0,25\n",
           "\"age\",\"daily_dose\"\n\"31\",\"1,5\"\n\"1\",\"-0,25\"\n",
           "\uFEFFage,daily_dose\r\n31,1.5\r\n1,-0.25\r\n",
           "age,daily_dose\r31,1.5\r1,-0.25\r",
           " AGE , Daily Dose \n 31, 1.5\n1 , -0.25\n",
           "\nage,daily_dose\n\n31,1.5\n  \n1,-0.25\n,\n\n",
           "Trial 4\n\nage,daily_dose\n31,1.5\n1,-0.25\n",
           "Trial 4;\nage;daily_dose\n31;1,5\n1;-0,25\n",
           "sep=;\nage;daily_dose\n31;1,5\n1;-0,25\n",
           "age,daily_dose,\n31,1.5,\n1,-0.25,\n",
           "age|daily_dose\n31|1.5\n1|-0.25\n",
           "# age daily_dose\n 31   1.5\n  1 -0.25\n",
           "# age,daily_dose\n3.1e+01,1.5e+00\n1e+00,-2.5e-01\n",
           "Age,Daily.Dose\n31,1.5\n1,-0.25\n",
           "pot,age,daily_dose\n12\" wide,31,1.5\n5\",1,-0.25\n",
           "pot;age;daily_dose\n12\" x 3\";31;1,5\n5\";1;-0,25\n",
           "age,daily_dose,note\n31,1.5\n1,-0.25,late\n",
           "age,,daily_dose\n31,7,1.5\n1,8,-0.25\n",
           "Trial 4,,\nage,daily_dose,\n31,1.5,7\n1,-0.25,8\n",
           "age daily_dose\n3.1e+01 1.5e+00\n1e+00 -2.5e-01\n",
           "age,daily_dose\n3.1e1,+15E-1\n1.0,-.25\n",
           "age,daily_dose\n31,1.5\nTRUE,-0.25\n",
           "daily_dose,note,age\n1.5,\"a;\"\"b\"\"\nc\",31\n-0.25,,1\n",
       }) {
    SCOPED_TRACE(text);
    const Table table = table_of(text);
    EXPECT_TRUE(near(table.numbers({"age", "daily_dose"}), floats({31, 1.5, 1, -0.25}, {2, 2}), 0));
    EXPECT_TRUE(near(table.numbers({"age"}, int32), ints({31, 1}, {2, 1}), 0));
  }
}

TEST(Csv, WithoutAHeaderColumnsAreNumbered) {
  const Table table = table_of("5.5,false,cat\n6.5,true,dog\n");
  EXPECT_EQ(table.columns(), (Names{"1", "2", "3"}));
  EXPECT_TRUE(near(table.numbers(table.columns_except({"3"})), floats({5.5, 0, 6.5, 1}, {2, 2})));
}

TEST(Csv, NamesTheLineAndColumnOfWhatIsWrongOrAmbiguous) {
  const std::vector<std::pair<std::string, Names>> files{
      {"a,b\n1,2\n\n3,\n4,5\n", {"line 4, column 2 (\"b\")", "empty"}},
      {"a,b\n1,2\nn/a,4\n", {"line 3, column 1", "n/a"}},
      {"a,b\n1,2\n3,NaN\n", {"line 3, column 2", "finite"}},
      {"a,b\n1,2\n3,4 kg\n", {"line 3, column 2", "4 kg"}},
      {"\"a\r\n\",b\r\n1,2\r\n3\r\n", {"line 4, column 2", "1 cell"}},
      {"a,b\n1,2\n3,4,5\n", {"line 3, column 3", "3 cell"}},
      {"a,b\n1,2\n3,\"4\n", {"line 3", "quote"}},
      {"a,b\n\"1\"2,3\n4,\"5\"\n", {"line 2", "quote"}},
      {"a;b\n1;1.234\n", {"line 2, column 2", "thousands"}},
      {"a,b\n1,\"1,234\"\n", {"line 2, column 2", "thousands"}},
      {"a;b\n1;2,5\n1;1.234\n", {"line 3, column 2", "thousands"}},
      {"a,b\n1,\"1,234.5\"\n", {"line 2, column 2", "thousands"}},
      {"a;b\n1;2,5\n1;2.5\n", {"line 3, column 2", "decimal mark"}},
      {"dose\n1,5\n2,25\n", {"line 1", "decimal"}},
      {"a,2024\n1,2\n3,4\n", {"line 1, column 1", "header"}},
      {"0,1,2\n5,6,7\n", {"line 1", "header"}},
      {"2019,2020,2021\n1.5,2,3\n4,5.5,6\n", {"line 1", "header"}},
      {"id,a\n1,2\n2,3\nTotal,5\n", {"line 4", "totals"}},
      {"a\n1 234\n5 678\n", {"line 2", "thousands"}},
      {"n/a\n1\n2\n", {"line 1", "header"}},
      {"1,\n2,3\n4,5\n", {"line 1", "does not fill"}},
      {"a,a\n1,2\n", {"columns 1 and 2"}},
      {"a,b\n", {"no rows"}},
      {"\n", {"empty"}},
      {std::string("a\0,\0b\0", 6), {"UTF-8"}}};
  for (const auto& file : files)
    EXPECT_TRUE(refuses([&] { all_numbers(file.first); }, file.second)) << file.first;
}

TEST(Csv, OptionsSettleWhatIsAmbiguous) {
  using Values = std::vector<double>;
  EXPECT_EQ(all_numbers("a;b\n1;1,250\n", {.decimal = ','}), (Values{1, 1.25}));
  EXPECT_EQ(all_numbers("dose\n1,5\n", {.delimiter = ';'}), (Values{1.5}));
  EXPECT_EQ(all_numbers("0,1\n5,6\n", {.header = true}), (Values{5, 6}));
  EXPECT_EQ(all_numbers("0,1\n5,6\n", {.header = false}), (Values{0, 1, 5, 6}));
  EXPECT_EQ(all_numbers("a 5\" title\n5,6\n", {.skip_lines = 1}), (Values{5, 6}));
}

TEST(Csv, AHeaderWithAnUnnamedColumnIsNoTitle) {
  const CsvOptions named{.header = true};
  EXPECT_EQ(table_of("a,,b\n1,2,3\n4,5,6\n", named).columns(), (Names{"a", "2", "b"}));
  EXPECT_EQ(table_of("a,b,\n1,,3\n4,5,6\n7,8,9\n", named).rows(), 3);
  EXPECT_EQ(table_of("Report,,May\na,b,c\n1,2,3\n", named).columns(), (Names{"a", "b", "c"}));
  for (const char* text : {"a,,\n1,2,3\n4,5,6\n", "a,,b\nc,d,e\nf,g,h\n"})
    EXPECT_TRUE(refuses([&] { table_of(text, named); }, {"line 1", "title or the header"})) << text;
}

TEST(Csv, TheFirstRowMayHaveAGap) { EXPECT_EQ(table_of("1,,3\n4,5,6\n7,8,9\n").rows(), 3); }

TEST(Csv, QuotesThatAWrongDelimiterCutsDoNotChooseIt) {
  EXPECT_EQ(values_of(table_of("1,\"a;b\"\n2,\"c;d\"\n").numbers({"1"})),
            (std::vector<double>{1, 2}));
}

TEST(Csv, ACommentMarkIsNoPartOfAName) {
  EXPECT_EQ(table_of("# a,b\n1,2\n").columns(), (Names{"a", "b"}));
  EXPECT_EQ(table_of("# of rooms,b\n1,2\n").find_column("# of rooms"), "of rooms");
  EXPECT_EQ(table_of("#,b\n1,2\n").columns(), (Names{"#", "b"}));
}

TEST(Csv, LinesAreCountedWhereverAPartOfTheFileEnds) {
  for (const std::string name : {"a", "ab", "abc"}) {
    std::string text = name + "\r\n";
    for (int row = 0; row < 90'000; ++row) text += "1\r\n";
    EXPECT_TRUE(refuses([&] { all_numbers(text + "x"); }, {"line 90002,"}));
  }
}

TEST(Csv, OnlyColumnsThatAreReadOverruleTheUsualDecimalMark) {
  const Table dated = table_of("a;date\n1.234;01.02\n");
  EXPECT_TRUE(refuses([&] { dated.numbers({"a"}); }, {"1.234", "thousands"}));
  EXPECT_TRUE(near(dated.numbers({"a", "date"}), floats({1.234, 1.02}, {1, 2})));
  EXPECT_TRUE(refuses([] { table_of("a,v\n\"1,234\",\"1,2\"\n").numbers({"a"}); }, {"thousands"}));
  EXPECT_TRUE(near(table_of("a;b\n1,234;0,5\n").numbers({"a"}), floats({1.234}, {1, 1})));
}

TEST(Csv, RowNumbersAreNotAmongTheOtherColumns) {
  EXPECT_EQ(table_of(",a,b\n0,5,6\n1,7,8\n").columns_except({"b"}), Names{"a"});
  EXPECT_EQ(table_of(",0,1\n0,5,6\n1,7,8\n").columns_except({}), (Names{"0", "1"}));
}

TEST(Csv, SpacesSeparateColumnsUnlessAllCouldSeparateThousands) {
  EXPECT_EQ(all_numbers("1 2 4\n12 255 130\n"), (std::vector<double>{1, 2, 4, 12, 255, 130}));
}

TEST(Csv, ALastRowThatOnlySaysTotalIsData) {
  EXPECT_EQ(table_of("kind,a\npart,2\npart,3\ntotal,9\n").rows(), 3);
  EXPECT_EQ(table_of("kind,a\nknee,1\nspine,0\nTotal hip,1\n").rows(), 3);
}

TEST(Csv, AValueMustFitItsDtype) {
  const Table table = table_of("half,huge,long\n1.5,1e39,9007199254740993\n");
  EXPECT_TRUE(refuses([&] { table.numbers({"half"}, int32); }, {"line 2", "1.5", "int32"}));
  EXPECT_TRUE(refuses([&] { table.numbers({"huge"}); }, {"1e39", "float32"}));
  EXPECT_EQ(table.numbers({"long"}, int64).item<std::int64_t>(), 9007199254740993);
}

TEST(Csv, ErrorsNameTheFile) {
  const TemporaryFolder folder;
  write_text(folder / "trial.csv", "dose\n1\n");
  EXPECT_TRUE(refuses([&] { read_csv(folder / "trial.csv").numbers({"dosage"}); },
                      {"trial.csv", "dosage", "dose"}));
}

TEST(Csv, TextLabelsMapToIndicesThatCanBeReadBack) {
  const Table table = table_of("x,pet\n1,dog\n2,cat\n3,dog\n");
  EXPECT_TRUE(table.is_text("pet") && !table.is_text("x"));
  const Labels sorted = table.labels("pet");
  EXPECT_EQ(sorted.names, (Names{"cat", "dog"}));
  EXPECT_TRUE(near(sorted.indices, ints({1, 0, 1})));
  EXPECT_TRUE(near(table.labels("pet", {"dog", "eel", "cat"}).indices, ints({0, 2, 0})));
  EXPECT_TRUE(refuses([&] { table.labels("pet", {"dog"}); }, {"line 3", "cat"}));
  EXPECT_TRUE(refuses([] { table_of("x,y\n1,cat\n2,Cat\n").labels("y"); }, {"line 3", "nearly"}));
  EXPECT_TRUE(refuses([] { table_of("x,y\n1,cat\n2,\n").labels("y"); }, {"line 3", "empty"}));
  const Table gaps = table_of("x,y\n1,none\n2,NA\n");
  EXPECT_TRUE(refuses([&] { gaps.labels("y"); }, {"line 3", "missing"}));
  EXPECT_TRUE(near(gaps.labels("y", {"NA", "none"}).indices, ints({1, 0})));
}

TEST(Csv, WrittenTextStaysText) {
  std::ostringstream out;
  write_csv(out,
            {{"=p", floats({0.1F, -2, 3, 4}, {2, 2})}, {"a,\"b\"", ints({1, 0}), {"<b>", "@cmd"}}});
  EXPECT_EQ(out.str(), "'=p_0,'=p_1,\"a,\"\"b\"\"\"\n0.1,-2,'@cmd\n3,4,<b>\n");
  EXPECT_TRUE(refuses([&] { write_csv(out, {{"a", ints({1})}, {"b", ints({1, 2})}}); }, {"rows"}));
}

}  // namespace
}  // namespace switchyard::tests
