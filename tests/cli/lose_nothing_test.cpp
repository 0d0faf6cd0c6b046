// Signals, destinations, and what reaches the terminal.
#include <sys/stat.h>

#include <csignal>
#include <switchyard/layers/preprocessing.hpp>
#include <thread>

#include "cli/command_line.hpp"

namespace switchyard::tests {
namespace {

namespace fs = std::filesystem;

class LoseNothing : public CommandLine {
 protected:
  pid_t start_training(const std::string& launcher = "", const std::string& more = "") {
    for (const char* name : {"stderr", "a.keras"}) fs::remove(folder / name);
    const pid_t child = start(endless + " -o a.keras" + more, launcher);
    wait_for_progress(0);
    return child;
  }
  void wait_for_progress(std::size_t beyond) const {
    for (int waits = 0; waits < 20'000; ++waits) {
      if (fs::exists(folder / "stderr") &&
          read_text(folder / "stderr").find("Epoch", beyond) != std::string::npos)
        return;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    ADD_FAILURE() << "training does not go on";
  }
  void expect_saved_on(int signal, pid_t child) {
    kill(child, signal);
    ASSERT_EQ(finish(child), 0) << signal;
    EXPECT_TRUE(says(err, "Interrupted"));
    EXPECT_NE(snapshot(load_model(folder / "a.keras")), snapshot(model));
  }

  const std::string endless = "fit model.keras -x x.npy -x t.npy -y y.npy --epochs 2000000000";
  const std::string predict_to = "predict model.keras -x x.npy -x t.npy -o ";
};

TEST_F(LoseNothing, ASignalStopsAfterTheStepAndSaves) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1})
    expect_saved_on(signal, start_training("env --default-signal=HUP"));
}

TEST_F(LoseNothing, UnderNohupAHangUpChangesNothing) {
  const pid_t child = start_training("nohup");
  kill(child, SIGHUP);
  wait_for_progress(read_text(folder / "stderr").size() + 10'000);
  expect_saved_on(SIGTERM, child);
}

#ifdef SWITCHYARD_MPIRUN
TEST_F(LoseNothing, MpirunPassesSigusr1On) {
  expect_saved_on(SIGUSR1, start_training(SWITCHYARD_MPIRUN " 2", " --distributed"));
}
#endif

TEST_F(LoseNothing, FitChecksItsDestinationsBeforeItTrains) {
  fs::create_directory(folder / "folder.keras");
  write_text(folder / "locked.keras", "kept");
  fs::permissions(folder / "locked.keras", fs::perms::owner_read);
  const std::string once = "fit model.keras -x x.npy -x t.npy -y y.npy ";
  EXPECT_TRUE(fails(once + "-o folder.keras", "is a folder"));
  EXPECT_TRUE(fails(once + "-o locked.keras", "read-only"));
  EXPECT_TRUE(fails(once + "-o x.npy/a.keras", "cannot write"));
  EXPECT_TRUE(fails(once + "-o a.keras --checkpoint locked.keras", "read-only"));
  EXPECT_TRUE(fails(once + "-o a.keras --checkpoint x.npy/new/{epoch}.keras", "cannot write"));
  EXPECT_EQ(read_text(folder / "locked.keras"), "kept");
  for (const auto& entry : fs::directory_iterator(folder / ""))
    EXPECT_TRUE(entry.path().extension() != ".tmp" && entry.path().filename() != "a.keras");
}

TEST_F(LoseNothing, AnOpenDescriptorIsWrittenWhereItStands) {
  ASSERT_EQ(run(predict_to + "p.npy"), 0) << err;
  for (const std::string name : {"/dev/stdout", "/dev/fd/1"}) {
    write_text(folder / "stdout", "earlier\n");
    ASSERT_EQ(finish(start(predict_to + name, "", ">>stdout 2>stderr")), 0) << err;
    EXPECT_EQ(out, "earlier\n" + read_text(folder / "p.npy"));
  }
  // An archive's headers are written after its members.
  fs::create_symlink("/dev/stdout", folder / "out.keras");
  write_text(folder / "stdout", "earlier\n");
  ASSERT_EQ(finish(start("fit model.keras -x x.npy -x t.npy -y y.npy -o out.keras", "",
                         ">>stdout 2>stderr")),
            0);
  ASSERT_TRUE(out.starts_with("earlier\n"));
  EXPECT_NO_THROW(load_model(std::as_bytes(std::span(out).subspan(8))));
}

TEST_F(LoseNothing, SavingFollowsLinksAndKeepsTheOwnerAndTheMode) {
  fs::create_directory(folder / "links");
  fs::create_symlink("../real.keras", folder / "links/last.keras");
  model.save(folder / "links/last.keras");
  EXPECT_TRUE(fs::is_symlink(folder / "links/last.keras") && fs::exists(folder / "real.keras"));

  const fs::path real = folder / "real.keras";
  if (geteuid() == 0) {
    ASSERT_EQ(chown(real.c_str(), 4321, 8765), 0);
  }
  ASSERT_EQ(chmod(real.c_str(), 0640), 0);
  struct stat before {
  }, after{};
  ASSERT_EQ(stat(real.c_str(), &before), 0);
  model.save(folder / "links/last.keras");
  ASSERT_EQ(stat(real.c_str(), &after), 0);
  EXPECT_EQ(std::tie(after.st_uid, after.st_gid, after.st_mode),
            std::tie(before.st_uid, before.st_gid, before.st_mode));

  ASSERT_EQ(chmod(real.c_str(), 0440), 0);
  EXPECT_TRUE(refuses([&] { model.save(real); }, {"real.keras", "read-only"}));
  fs::create_symlink("loop.keras", folder / "loop.keras");
  EXPECT_TRUE(refuses([&] { model.save(folder / "loop.keras"); }, {"form a loop"}));
}

TEST_F(LoseNothing, ControlCharactersNeverReachTheTerminal) {
  const std::string code = "\x1b[2J\xc2\x9b\x7f";
  const Tensor x = Input({.shape = {2}, .name = "in" + code});
  const Tensor scaled = Normalization({.name = "scale" + code})(x);
  const Model marked(
      x, {Dense(2, {.activation = "softmax", .name = "a" + code})(scaled), Dense(1)(scaled)},
      {.name = "model" + code});
  marked.compile({.loss = {"sparse_categorical_crossentropy", "mse"}});
  marked.save(folder / "m.keras");
  write_text(folder / "t.csv",
             "u" + code + ",v,y,z\n1,p" + code + ",s" + code + ",1\n2,\"q\rq\",t" + code + ",2\n");
  write_text(folder / "bad.csv", "u" + code + ",v\n1" + code + ",p\n");
  for (const std::string& command :
       std::vector<std::string>{"summary m.keras", "plot m.keras",
                                "fit m.keras --data t.csv --target y --target z -o a.keras",
                                "evaluate a.keras --data t.csv",
                                "predict a.keras --data t.csv --keep v --target y --target z",
                                "predict a.keras --data bad.csv",
                                "predict a.keras --data t.csv --drop w", "'" + code + "'"}) {
    run(command);
    EXPECT_TRUE(says(out + err, "x1b[2J")) << command << ": " << err;
    EXPECT_EQ((out + err).find_first_of("\x1b\x9b\x7f\r"), std::string::npos) << command;
  }
  EXPECT_TRUE(refuses([&] { marked.get_layer("none"); }, {R"(model\x1b[2J\x9b\x7f)"}));
}

}  // namespace
}  // namespace switchyard::tests
