// The library inside a program that has a locale, or static objects, of its own.
#include <cstdlib>
#include <locale>
#include <sstream>
#include <switchyard/callbacks.hpp>
#include <switchyard/datasets.hpp>
#include <switchyard/plot.hpp>
#include <switchyard/table.hpp>

#include "models/saved_files.hpp"

namespace switchyard::tests {
namespace {

// Writes 12.5 as 1'2,5.
class OddNumbers : public std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
  char do_thousands_sep() const override { return '\''; }
  std::string do_grouping() const override { return "\1"; }
};

// All that a small program writes. New streams take the global locale.
std::string everything_written() {
  set_random_seed(1);
  const TemporaryFolder folder;
  const Tensor x = Input({.shape = {12}, .name = "x"});
  const Model model(x, Dense(1000, {.name = "wide"})(ops::print("x is", x * 0.25)), {.name = "m"});
  model.compile({.optimizer = "sgd", .loss = "mse"});
  const Array rows = wave({11, 12}), targets = wave({11, 1000});
  std::ostringstream out;
  out << logged([&] {
    const History history = model.fit(rows, targets,
                                      {.epochs = 1002,
                                       .verbose = 0,
                                       .callbacks = {callbacks::CSVLogger(folder / "log.csv")},
                                       .initial_epoch = 1000});
    plot_history(history, folder / "curves.svg");
  });
  model.save(folder / "model.keras");
  const Model copy = load_model(folder / "model.keras");
  copy.summary(out);
  out << model_to_dot(copy) << targets << targets.shape() << targets.shape()[1];
  write_npy(folder / "a.npy", targets);
  write_csv(folder / "a.csv", {{"value", floats({1234.5})}, {"count", ints({1234})}});
  write_csv(out, {{"value", floats({1234.5})}, {"count", ints({1234})}});
  out << read_npy(folder / "a.npy") << read_csv(folder / "a.csv").numbers({"value", "count"});
  for (const char* name : {"log.csv", "curves.svg", "model.keras", "a.npy", "a.csv"})
    out << read_text(folder / name);
  return out.str();
}

TEST(Host, ItsLocaleChangesNothingThatIsWrittenOrRead) {
  const std::string plain = everything_written();
  const std::locale before = std::locale::global({std::locale::classic(), new OddNumbers});
  std::string odd;
  EXPECT_NO_THROW(odd = everything_written());
  std::locale::global(before);
  EXPECT_NE(plain.find("\n1001,"), std::string::npos);
  const auto same = std::ranges::mismatch(odd, plain).in1 - odd.begin();
  EXPECT_EQ(odd.substr(same, 40), plain.substr(same, 40));
}

// Throws if anything goes wrong.
void load_predict_and_save() {
  const TemporaryFolder folder;
  for (const std::string name : {"keras/ops.keras", "keras/functions2.h5", "format2.keras"}) {
    load_model(fixture(name)).save(folder / "copy.keras");
    const Model model = load_model(folder / "copy.keras");
    const Shape shape =
        detail::Dims(model.inputs()[0].shape()).without(0).with_inserted(0, 4).to_shape();
    const Feed x = model.inputs().size() == 1 ? Feed(wave(shape))
                                              : Feed{wave({6, 4}), ints({0, 1, 2, 1, 19, 7})};
    if (!near(model.predict(x), read_npy(fixture(name + ".npy")))) throw Error(name + " is wrong");
  }
  Sequential({Input({2}), Dense(1)}).save_weights(folder / "new.weights.h5");
}

// Made before the library's own static objects, and destroyed after them. A death test starts the
// program anew, and asks for this through the environment.
class StaticUser {
 public:
  static constexpr const char* variable = "SWITCHYARD_TEST_STATIC_USER";

  StaticUser() { run_if_asked("initializer"); }
  ~StaticUser() { run_if_asked("destructor"); }
  StaticUser(const StaticUser&) = delete;
  StaticUser& operator=(const StaticUser&) = delete;

 private:
  static void run_if_asked(std::string_view moment) {
    const char* asked = std::getenv(variable);
    if (asked == nullptr || asked != moment) return;
    load_predict_and_save();
    std::fputs("static user finished\n", stderr);
  }
};

const StaticUser static_user;

void expect_work_in(const char* moment, bool also_in_main) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&] {
    if (also_in_main) load_predict_and_save();
    std::exit(0);
  };
  setenv(StaticUser::variable, moment, 1);
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "static user finished");
  unsetenv(StaticUser::variable);
}

TEST(HostDeathTest, LoadsInAStaticInitializer) { expect_work_in("initializer", true); }

TEST(HostDeathTest, LoadsInAStaticDestructor) { expect_work_in("destructor", true); }

TEST(HostDeathTest, LoadsFirstInAStaticDestructor) { expect_work_in("destructor", false); }

}  // namespace
}  // namespace switchyard::tests
