#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <sstream>
#include <switchyard/datasets.hpp>
#include <switchyard/saving.hpp>
#include <switchyard/table.hpp>
#include <thread>

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

// Runs the program in a folder that holds a routed model and data for it.
class CommandLine : public testing::Test {
 protected:
  CommandLine() {
    const Tensor x = Input({.shape = {2}, .name = "measures"});
    const Tensor treatment = row_index("treatment");
    const SwitchCase heads({Dense(2, "softmax"), Dense(2, "softmax")}, {.name = "=heads"});
    model = Model({x, treatment}, heads(treatment, x));
    model.compile({.loss = "sparse_categorical_crossentropy", .metrics = {"accuracy"}});
    model.save(folder / "model.keras");
    write_npy(folder / "x.npy", measures);
    write_npy(folder / "t.npy", treatments);
    write_npy(folder / "y.npy", outcomes);
    write_text(folder / "trial.csv",
               "Trial\r\nId;Age;Treatment;Dose;Outcome\r\n7;1;0;0,5;well\r\n8;2;1;1,5;ill\r\n"
               "9;3;1,0;-2;well\r\n");
  }

  pid_t start(const std::string& arguments) {
    std::string shell = "sh", flag = "-c";
    std::string line = "cd '" + (folder / "").string() + "' && exec '" SWITCHYARD_CLI "' " +
                       arguments + " >stdout 2>stderr";
    const std::array<char*, 4> words{shell.data(), flag.data(), line.data(), nullptr};
    pid_t child = 0;
    if (posix_spawnp(&child, "sh", nullptr, nullptr, words.data(), environ) != 0)
      throw std::runtime_error("cannot start sh");
    return child;
  }
  int finish(pid_t child) {
    int status = 0;
    waitpid(child, &status, 0);
    out = read_text(folder / "stdout");
    err = read_text(folder / "stderr");
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }
  int run(const std::string& arguments) { return finish(start(arguments)); }

  testing::AssertionResult fails(const std::string& arguments, const std::string& words) {
    const int status = run(arguments);
    if (status == 1 && out.empty() && std::ranges::count(err, '\n') == 1 && says(err, words))
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "status " << status << ": " << out << err;
  }
  static bool says(const std::string& text, const std::string& words) {
    return text.find(words) != std::string::npos;
  }
  Array predicted_by(const Model& some) const { return some.predict({measures, treatments})[0]; }

  TemporaryFolder folder;
  Model model;
  Array measures = floats({1, 0.5, 2, 1.5, 3, -2}, {3, 2});
  Array treatments = ints({0, 1, 1});
  Array outcomes = ints({1, 0, 1});
  std::string out, err;
};

TEST_F(CommandLine, DescribesItselfAndTheModel) {
  for (const auto& [arguments, words] : {std::pair{"--version", "switchyard "},
                                         {"--help", "evaluate"},
                                         {"fit --help", "--epochs"},
                                         {"summary model.keras", "SwitchCase"},
                                         {"plot model.keras", "digraph"}}) {
    EXPECT_EQ(run(arguments), 0) << err;
    EXPECT_TRUE(says(out, words)) << out;
  }
  EXPECT_EQ(run("plot model.keras -o model.dot"), 0);
  EXPECT_TRUE(says(read_text(folder / "model.dot"), "digraph"));
}

TEST_F(CommandLine, WrongUsageIsStatus2) {
  for (const char* arguments :
       {"", "guess", "summary", "predict model.keras", "predict model.keras -x x.npy",
        "predict model.keras -x x.npy --data trial.csv", "fit model.keras -x x.npy",
        "fit model.keras -x x.npy -o a.keras --epochs 0",
        "evaluate model.keras -x x.npy --drop a"}) {
    EXPECT_EQ(run(arguments), 2) << arguments;
    EXPECT_TRUE(out.empty() && !err.empty()) << arguments;
  }
}

TEST_F(CommandLine, AnErrorIsOneLineAndStatus1) {
  EXPECT_TRUE(fails("summary lost.keras", "lost.keras"));
  EXPECT_TRUE(fails("predict model.keras -x x.npy -o p.npy", "treatment"));
  EXPECT_TRUE(fails("predict model.keras -x x.npy -x t.npy -o p.npy -o q.npy", "1 output"));
  EXPECT_TRUE(fails("fit model.keras -x x.npy -x t.npy -y y.npy -o lost/a.keras", "folder"));
  EXPECT_TRUE(fails("predict model.keras --data trial.csv --target outcome", "Id, Age, Dose"));
  EXPECT_TRUE(fails("predict model.keras --data trial.csv --drop id --drop age",
                    "trial.csv: line 3, column 5"));
  EXPECT_TRUE(fails("predict model.keras --data trial.csv --drop idd", "idd"));
  EXPECT_TRUE(fails("predict model.keras --data trial.csv --labels result=a,b", "result"));
}

TEST_F(CommandLine, PredictsAndEvaluatesArrays) {
  ASSERT_EQ(run("predict -x x.npy -x t.npy model.keras -o p.npy"), 0) << err;
  EXPECT_TRUE(near(read_npy(folder / "p.npy"), predicted_by(model)));
  ASSERT_EQ(run("evaluate model.keras -x x.npy -x t.npy -y y.npy"), 0) << err;
  EXPECT_NEAR(std::stod(out.substr(out.find("loss: ") + 6)),
              model.test_on_batch({measures, treatments}, outcomes).at("loss"), 1e-5);
}

TEST_F(CommandLine, FitsArraysAndTablesAsTheLibraryDoes) {
  model.fit({measures, treatments}, outcomes,
            {.batch_size = 2, .epochs = 3, .verbose = 0, .shuffle = false});
  for (const std::string data :
       {"-x x.npy -x t.npy -y y.npy", "--data trial.csv --drop id --target outcome",
        "--data trial.csv --drop id --target outcome --one-hot --loss categorical_crossentropy"}) {
    ASSERT_EQ(run("fit model.keras --epochs 3 --batch-size 2 --no-shuffle -o a.keras " + data), 0)
        << err;
    EXPECT_TRUE(out.empty() && says(err, "loss"));
    EXPECT_TRUE(near(predicted_by(load_model(folder / "a.keras")), predicted_by(model))) << data;
  }
  EXPECT_TRUE(says(err, "outcome=ill,well") && says(err, "Age, Dose"));
}

TEST_F(CommandLine, PredictsARowForEachRowOfATable) {
  write_text(folder / "new.csv", "age,dose,treatment\n1,.5,pill\n2,1.5,rest\n3,-2,rest\n");
  EXPECT_TRUE(fails("predict model.keras --data new.csv", "--labels"));
  ASSERT_EQ(run("predict model.keras --data new.csv --labels treatment=pill,rest --target outcome "
                "--labels outcome=ill,well"),
            0)
      << err;
  std::istringstream in(out);
  const Table table = read_csv(in);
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
  EXPECT_NEAR(std::stod(out.substr(out.find("loss: ") + 6)),
              -std::log(values_of(predicted_by(model))[1]), 1e-5);
}

TEST_F(CommandLine, CtrlCStopsAfterTheStepAndSaves) {
  const pid_t child =
      start("fit model.keras -x x.npy -x t.npy -y y.npy --epochs 2000000000 -o a.keras");
  const auto has_trained = [&] {
    return std::filesystem::exists(folder / "stderr") && !read_text(folder / "stderr").empty();
  };
  while (!has_trained()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  kill(child, SIGINT);
  ASSERT_EQ(finish(child), 0) << err;
  EXPECT_TRUE(says(err, "Interrupted"));
  EXPECT_NE(snapshot(load_model(folder / "a.keras")), snapshot(model));
}

}  // namespace
}  // namespace switchyard::tests
