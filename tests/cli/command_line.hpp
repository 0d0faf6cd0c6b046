#pragma once

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sstream>
#include <switchyard/datasets.hpp>
#include <switchyard/saving.hpp>
#include <switchyard/table.hpp>

#include "support/support.hpp"

namespace switchyard::tests {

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

  pid_t start(const std::string& arguments, const std::string& launcher = "",
              const std::string& streams = ">stdout 2>stderr") {
    std::string shell = "sh", flag = "-c";
    std::string line = "cd '" + (folder / "").string() + "' && exec " + launcher +
                       " '" SWITCHYARD_CLI "' " + arguments + " " + streams;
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
  double printed(const std::string& figure) const {
    return std::stod(out.substr(out.find(figure + ": ") + figure.size() + 2));
  }
  Table printed_table() const {
    std::istringstream in(out);
    return read_csv(in);
  }
  Array predicted_by(const Model& some) const { return some.predict({measures, treatments})[0]; }

  TemporaryFolder folder;
  Model model;
  Array measures = floats({1, 0.5, 2, 1.5, 3, -2}, {3, 2});
  Array treatments = ints({0, 1, 1});
  Array outcomes = ints({1, 0, 1});
  std::string out, err;
};

}  // namespace switchyard::tests
