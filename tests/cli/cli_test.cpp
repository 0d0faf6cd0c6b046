#include <switchyard/layers/convolution.hpp>

#include "cli/command_line.hpp"
#include "support/compression.hpp"

namespace switchyard::tests {
namespace {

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

TEST_F(CommandLine, ExportsWhatTheLibraryDoes) {
  EXPECT_EQ(run("export model.keras"), 2);
  EXPECT_EQ(run("export model.json -o model.onnx"), 2);
  EXPECT_TRUE(fails("export model.keras -o model.keras", "would overwrite"));
  EXPECT_TRUE(fails("export model.keras -o model.pb", ".safetensors or .onnx"));
  EXPECT_EQ(run("export model.keras -o model.SafeTensors"), 0) << err;
  EXPECT_EQ(run("predict model.keras -x x.npy -x t.npy -o want.npy"), 0) << err;
  EXPECT_EQ(run("predict model.SafeTensors -x x.npy -x t.npy -o got.npy"), 0) << err;
  EXPECT_EQ(read_text(folder / "got.npy"), read_text(folder / "want.npy"));
  EXPECT_TRUE(fails("fit model.SafeTensors -x x.npy -x t.npy -y y.npy -o new.keras", "an export"));
  EXPECT_TRUE(fails("predict model.SafeTensors -x x.npy -x t.npy -o got.npz", ".npy or .csv"));
#if SWITCHYARD_HAS_ONNX
  EXPECT_EQ(run("export model.keras -o model.onnx"), 0) << err;
  load_model(folder / "model.keras").export_to(folder / "own.onnx");
  EXPECT_EQ(read_text(folder / "model.onnx"), read_text(folder / "own.onnx"));
#else
  EXPECT_TRUE(fails("export model.keras -o model.onnx", "libonnx-dev"));
#endif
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

TEST_F(CommandLine, StreamsSequences) {
  const Sequential causal({Input({None, 2}), Conv1D(3, 3, {.padding = "causal"})});
  causal.save(folder / "causal.keras");
  Sequential({Input({None, 2}), Conv1D(3, 3, {.padding = "same", .name = "centred"})})
      .save(folder / "centred.keras");
  const Array sequences = noise({5, 11, 2});
  write_npy(folder / "s.npy", sequences);
  ASSERT_EQ(run("predict causal.keras -x s.npy -o p.npy --stream 4 --batch-size 2"), 0) << err;
  EXPECT_TRUE(near(read_npy(folder / "p.npy"), causal.predict(sequences)));
  EXPECT_TRUE(
      fails("predict centred.keras -x s.npy -o p.npy --stream 4", "\"centred\" looks ahead"));
  EXPECT_EQ(run("predict causal.keras -x s.npy -o p.npy --stream 0"), 2);
}

TEST_F(CommandLine, PredictsAndEvaluatesArrays) {
  ASSERT_EQ(run("predict -x x.npy -x t.npy model.keras -o p.npy"), 0) << err;
  EXPECT_TRUE(near(read_npy(folder / "p.npy"), predicted_by(model)));
  ASSERT_EQ(run("evaluate model.keras -x x.npy -x t.npy -y y.npy"), 0) << err;
  EXPECT_NEAR(printed("loss"), model.test_on_batch({measures, treatments}, outcomes).at("loss"),
              1e-5);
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

TEST_F(CommandLine, WritesWhatTheNameSaysAndNeverOverItsData) {
  ASSERT_EQ(run("predict model.keras -x x.npy -x t.npy -o p.csv"), 0) << err;
  const Table table = read_csv(folder / "p.csv");
  EXPECT_TRUE(near(table.numbers(table.columns()), predicted_by(model)));
  EXPECT_TRUE(fails("predict model.keras -x x.npy -x t.npy -o ./x.npy", "overwrite"));
  EXPECT_TRUE(fails("predict model.keras --data trial.csv -o trial.csv", "overwrite"));
  EXPECT_TRUE(fails("plot model.keras -o model.keras", "overwrite"));
}

TEST_F(CommandLine, SetsTheSeedAndTheLearningRate) {
  ASSERT_EQ(run("fit model.keras -x x.npy -x t.npy -y y.npy --batch-size 1 --epochs 4 --seed 7 "
                "--learning-rate 0.1 -o a.keras"),
            0)
      << err;
  model.set_random_seed(7);
  model.optimizer().set_learning_rate(0.1);
  model.fit({measures, treatments}, outcomes, {.batch_size = 1, .epochs = 4, .verbose = 0});
  EXPECT_TRUE(near(predicted_by(load_model(folder / "a.keras")), predicted_by(model)));
}

TEST_F(CommandLine, ResumesFromACheckpoint) {
  const std::string data =
      " -x x.npy -x t.npy -y y.npy --batch-size 2 --epochs 4 --seed 1 --loss "
      "sparse_categorical_crossentropy --optimizer adam";
  EXPECT_TRUE(fails("fit model.keras --checkpoint c.h5 -o a.keras" + data, ".keras"));
  ASSERT_EQ(run("fit model.keras --checkpoint c{epoch}.keras -o a.keras" + data), 0) << err;
  ASSERT_EQ(run("fit c2.keras --resume -o b.keras" + data), 0) << err;
  EXPECT_EQ(snapshot(load_model(folder / "b.keras")), snapshot(load_model(folder / "a.keras")));
  ASSERT_EQ(run("fit b.keras --resume -o b.keras" + data), 0) << err;
  EXPECT_TRUE(says(err, "already"));
}

#ifdef SWITCHYARD_MPIRUN
TEST_F(CommandLine, AJobOfTwoRanksResumesWithThree) {
  const auto on_ranks = [&](const char* count, const std::string& arguments) {
    return finish(start(
        "fit " + arguments +
            " --distributed --data trial.csv --drop id --target outcome --batch-size 2 --epochs 4",
        std::string(SWITCHYARD_MPIRUN " ") + count));
  };
  ASSERT_EQ(on_ranks("2", "model.keras --checkpoint c{epoch}.keras -o a.keras"), 0) << err;
  for (const char* words : {"Columns for", "Epoch 4/4"}) {
    EXPECT_TRUE(says(err, words) && err.find(words) == err.rfind(words)) << err;
  }
  ASSERT_EQ(on_ranks("3", "c2.keras --resume -o b.keras"), 0) << err;
  EXPECT_TRUE(says(err, "Epoch 3/4") && !says(err, "Epoch 2/4")) << err;
  model.fit({measures, treatments}, outcomes, {.batch_size = 2, .epochs = 4, .verbose = 0});
  for (const char* name : {"a.keras", "b.keras"})
    EXPECT_TRUE(near(predicted_by(load_model(folder / name)), predicted_by(model))) << name;
}
#endif

TEST_F(CommandLine, ExtensionsCountInAnyLetterCase) {
  ASSERT_EQ(run("predict model.keras -x x.npy -x t.npy -o P.CSV"), 0) << err;
  EXPECT_EQ(read_csv(folder / "P.CSV").rows(), 3);
  EXPECT_TRUE(fails("predict model.keras --data trial.csv -o P.NPY", "one CSV file"));
  EXPECT_EQ(run("fit model.keras -x x.npy -x t.npy -y y.npy -o A.KERAS"), 0) << err;
  std::filesystem::copy(fixture("quirks/pair2.json"), folder / "M.JSON");
  EXPECT_EQ(run("summary M.JSON"), 0) << err;
}

TEST_F(CommandLine, AnImageGoesThroughGraphviz) {
  const auto plot = [&](const std::string& name) {
    return finish(start("plot model.keras -o " + name, "env PATH=."));
  };
  EXPECT_EQ(plot("g.svg"), 1);
  EXPECT_TRUE(says(err, "dot, which is missing") && !std::filesystem::exists(folder / "g.svg"));

  write_text(folder / "dot", "#!/bin/sh\nread line\necho \"$1 of $line\"\n[ $1 = -Tsvg ]\n");
  std::filesystem::permissions(folder / "dot", std::filesystem::perms::owner_all);
  ASSERT_EQ(plot("g.SVG"), 0) << err;
  EXPECT_EQ(read_text(folder / "g.SVG"), "-Tsvg of digraph model {\n");
  EXPECT_EQ(plot("g.png"), 1);
  EXPECT_TRUE(says(err, "dot failed") && !std::filesystem::exists(folder / "g.png"));
}

TEST_F(CommandLine, TakesArraysFromANpzFile) {
  write_zip(folder / "all.NPZ", {{"y.npy", read_text(folder / "y.npy")},
                                 {"treatment.npy", read_text(folder / "t.npy")},
                                 {"measures.npy", read_text(folder / "x.npy")}});
  write_zip(folder / "one.npz", {{"arr_0.npy", read_text(folder / "t.npy")}});
  for (const std::string inputs : {"-x all.NPZ", "-x all.NPZ:measures -x one.npz"}) {
    ASSERT_EQ(run("evaluate model.keras -y all.NPZ:y " + inputs), 0) << err;
    EXPECT_NEAR(printed("loss"), model.test_on_batch({measures, treatments}, outcomes).at("loss"),
                1e-5);
  }
  EXPECT_TRUE(fails("evaluate model.keras -x all.NPZ -y all.NPZ", "y, treatment, measures"));
  EXPECT_TRUE(fails("predict model.keras -x all.NPZ:measures -x t.npy -o all.NPZ", "overwrite"));
}

TEST_F(CommandLine, SetsEveryLimit) {
  write_zip(folder / "x.npz", {{"x.npy", read_text(folder / "x.npy") + std::string(9999, 0)}});
  for (const auto& [arguments, limit] :
       {std::pair<std::string, std::string>{"summary model.keras", "max-file-bytes"},
        {"summary model.keras", "max-config-bytes"},
        {"summary model.keras", "max-nesting"},
        {"summary model.keras", "max-layers"},
        {"summary model.keras", "max-ops"},
        {"predict model.keras -x x.npy -o p.npy", "max-data-bytes"},
        {"predict model.keras --data trial.csv", "max-data-bytes"},
        {"predict model.keras -x x.npz -o p.npy", "max-unpacked-bytes"},
        {"predict model.keras --data trial.csv", "max-columns"}}) {
    std::string name = limit;
    std::ranges::replace(name, '-', '_');
    EXPECT_TRUE(fails(arguments + " --" + limit + " 1", name)) << limit;
  }
  EXPECT_EQ(run("summary model.keras --max-file-bytes 16GiB"), 0) << err;
}

TEST_F(CommandLine, ARaisedLimitHoldsForWeightsCheckpointsAndSavingToo) {
  Layer nested = Dense(2, "softmax");
  for (int i = 0; i < 260; ++i) nested = Sequential({nested});
  Sequential({Input({2}), nested}).save(folder / "deep.keras", {.limits = {.max_nesting = 300}});
  const std::string command =
      "fit deep.keras -x x.npy -y y.npy --loss crossentropy --checkpoint c.keras -o a.keras";
  EXPECT_TRUE(fails(command, "max_nesting"));
  EXPECT_EQ(run(command + " --max-nesting 300"), 0) << err;

  Sequential({Input({2}), Dense(9000)}).save(folder / "wide.keras");
  EXPECT_TRUE(
      fails("summary model.keras --weights wide.keras --max-file-bytes 90kB", "max_file_bytes"));
}

TEST_F(CommandLine, TakesAModelAsJsonAndItsWeightsApart) {
  const auto quoted = [](const char* name) {
    return " '" + fixture("quirks/").string() + name + "'";
  };
  const std::string command = "predict" + quoted("pair2.json") + " -o p.npy -x" + quoted("ids.npy");
  ASSERT_EQ(run(command + " --weights" + quoted("pair2.h5")), 0) << err;
  EXPECT_TRUE(near(read_npy(folder / "p.npy"), read_npy(fixture("quirks/pair2.npy"))));
  EXPECT_EQ(run(command), 2);
  EXPECT_TRUE(says(err, "--weights"));
  EXPECT_TRUE(fails("summary nowhere.json", "nowhere.json"));
}

}  // namespace
}  // namespace switchyard::tests
