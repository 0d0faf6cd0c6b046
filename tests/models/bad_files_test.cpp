// Damaged, inconsistent and oversized files, and saves that fail.
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <limits>
#include <ranges>
#include <thread>

#include "files/json.hpp"
#include "models/saved_files.hpp"
#include "support/resources.hpp"

namespace switchyard::tests {
namespace {

using detail::Config;

Model small_model() {
  const Tensor x = Input({3});
  const Model model(x, Dense(2, {.name = "last"})(Dense(4, {.name = "first"})(x)));
  model.compile({.optimizer = "adam", .loss = "mse"});
  return model;
}

Config& entry(Config& root, int position) { return root["config"]["layers"].list()[position]; }

// Runs in a child process.
void expect_quick_refusal(const std::string& bytes, const std::vector<std::string>& words,
                          const LoadLimits& limits = {}) {
  const auto attempt = [&] {
    cap_resources(rlim_t{1} << 30, 20);
    const auto result = refuses([&] { from_bytes(bytes, {.limits = limits}); }, words);
    std::fputs(result.message(), stderr);
    std::_Exit(result ? 0 : 1);
  };
  EXPECT_EXIT(attempt(), testing::ExitedWithCode(0), "") << words[0];
}

// Layer k is a Sequential that holds layer k - 1 `width` times, by reference.
std::string tower(int levels, int width) {
  return edited(saved_bytes(small_model()), [&](Config& root) {
    Config below = entry(root, 1);
    below["config"] = Config::Dict{{"activation", "tanh"}};
    below["class_name"] = "Activation";
    Config::List& entries = root["config"]["layers"].list();
    for (int level = 0; level < levels; ++level) {
      Config next = detail::keras_object("keras", "Sequential", {});
      next["name"] = "level" + std::to_string(level);
      next["shared_object_id"] = 100 + level;
      next["config"]["layers"] = Config::List(width, below);
      next["inbound_nodes"] = level + 1 < levels ? Config::List() : entries[1].at("inbound_nodes");
      below = Config::Dict{{"shared_object_id", 100 + level}, {"class_name", "Sequential"}};
      entries.push_back(next);
    }
    entries[1]["shared_object_id"] = 99;
  });
}

TEST(BadFiles, AreRefusedWhereverTheyAreCut) {
  testing::internal::CaptureStderr();
  for (const std::string& bytes :
       {saved_bytes(small_model()), read_text(fixture("keras/branching2.h5"))}) {
    for (std::size_t size = 0; size < bytes.size(); size += bytes.size() / 60)
      EXPECT_TRUE(refuses([&] { from_bytes(bytes.substr(0, size)); }, {"cannot load"})) << size;
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(BadFiles, AFlippedBitIsRefusedOrHarmless) {
  const Model model = small_model();
  const std::string bytes = saved_bytes(model);
  int refused = 0, tried = 0;
  testing::internal::CaptureStderr();
  for (std::size_t position = 0; position < bytes.size(); position += 13, ++tried) {
    std::string damaged = bytes;
    damaged[position] = static_cast<char>(damaged[position] ^ (1 << position % 8));
    try {
      EXPECT_EQ(snapshot(from_bytes(damaged)), snapshot(model)) << position;
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_GT(refused, tried * 9 / 10);
}

TEST(BadFiles, TheCauseIsNamed) {
  const std::string bytes = saved_bytes(small_model());
  const auto expect_refusal = [](const std::string& file, const std::vector<std::string>& words) {
    EXPECT_TRUE(refuses([&] { from_bytes(file); }, words));
  };
  expect_refusal("", {"empty"});
  expect_refusal("a,b\n1,2\n", {"neither"});
  expect_refusal(with_member(bytes, "config.json", ""), {"config.json"});
  expect_refusal(with_member(bytes, "config.json", "{\"a\":"), {"config.json", "JSON"});
  expect_refusal(with_member(bytes, "model.weights.h5", ""), {"no model.weights.h5"});
  expect_refusal(with_member(bytes, "model.weights.h5", "text"), {"not HDF5"});
  expect_refusal(member_of(bytes, "model.weights.h5"), {"load_weights"});
  expect_refusal(edited(bytes, [](Config& root) { entry(root, 1)["config"]["units"] = 5; }),
                 {"first/kernel", "(3, 4)", "(3, 5)"});
  expect_refusal(edited(bytes, [](Config& root) { entry(root, 1)["config"]["units"] = 2.5; }),
                 {"first", "units"});
  expect_refusal(edited(bytes, [](Config& root) { entry(root, 1)["config"]["use_bias"] = false; }),
                 {"first", "1 weights", "has 2"});
  expect_refusal(edited(bytes, [](Config& root) { entry(root, 2)["name"] = "first"; }),
                 {"two layers", "first"});
  expect_refusal(edited(bytes, [](Config& root) { entry(root, 1)["name"] = "other"; }),
                 {"\"first\"", "does not have"});
  expect_refusal(edited(bytes,
                        [](Config& root) {
                          entry(root, 1)["inbound_nodes"] = entry(root, 2)["inbound_nodes"];
                        }),
                 {"cycle"});
  EXPECT_TRUE(refuses([] { load_model("no-such-file.keras"); }, {"no-such-file.keras", "No such"}));
}

TEST(BadFiles, NeverMakeHdf5OpenAnotherFile) {
  const Sequential model({Input({1}), Dense(1, {.use_bias = false})});
  for (const auto& [name, word] : {std::pair{"external_link", "external or soft link"},
                                   {"external_storage", "external storage"},
                                   {"virtual", "external storage"},
                                   {"filtered", "filtered"},
                                   {"unwritten", "never written"},
                                   {"huge", "(1000000, 100000)"}}) {
    const auto path = fixture(std::string("keras/") + name + ".h5");
    EXPECT_TRUE(refuses([&] { model.load_weights(path); }, {word})) << name;
  }
}

TEST(Json, KeepsPythonsSpecialNumbersAndItsStrings) {
  const std::string text = R"({"a":[Infinity,-Infinity,NaN,1.0,-3,1e-07],"b":"NaN \" Infinity"})";
  const Config config = detail::parse_json(text, {});
  EXPECT_EQ(config.at("a").at(1).real(), -std::numeric_limits<double>::infinity());
  EXPECT_EQ(detail::to_json(config), text);
}

TEST(LimitsDeathTest, RefuseQuicklyInLittleMemory) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const std::string bytes = saved_bytes(small_model());
  expect_quick_refusal(
      edited(bytes, [](Config& root) { entry(root, 1)["config"]["units"] = 2'000'000'000; }),
      {"(3, 2000000000)", "bytes of weights"});
  expect_quick_refusal(with_member(bytes, "config.json", std::string(1'000'000, '[')),
                       {"max_nesting"});
  expect_quick_refusal(tower(1000, 1), {"max_nesting"});
  expect_quick_refusal(tower(25, 4), {"max_ops"}, {.max_ops = 100'000});
  expect_quick_refusal(bytes, {"max_layers = 2"}, {.max_layers = 2});
  expect_quick_refusal(bytes, {"max_file_bytes = 1000"}, {.max_file_bytes = 1000});
  expect_quick_refusal(bytes, {"max_config_bytes = 500"}, {.max_config_bytes = 500});
  // Deflated, this member is far larger than its archive.
  expect_quick_refusal(read_text(fixture("keras/branching3.keras")),
                       {"model.weights.h5", "max_file_bytes"}, {.max_file_bytes = 20'000});
}

TEST(Limits, StopASaveThatTheyWouldNotLoadAndCanBeRaised) {
  Layer nested = Dense(1);
  for (int level = 0; level < 300; ++level) nested = Sequential({nested});
  const Sequential model({Input({1}), nested});
  const TemporaryFolder folder;
  const auto path = folder / "model.keras";
  EXPECT_TRUE(refuses([&] { model.save(path); }, {"cannot save", "max_nesting = 256"}));
  model.save(path, {.limits = {.max_nesting = 302}});
  EXPECT_TRUE(refuses([&] { load_model(path); }, {"max_nesting = 256"}));
  EXPECT_EQ(snapshot(load_model(path, {.limits = {.max_nesting = 302}})), snapshot(model));
}

TEST(Limits, AreTheSameForSavingAsForLoading) {
  const Tensor x = Input({3});
  const Layer shared = Sequential({Dense(3), Dropout(0.5)});
  const Model model(x, MixtureOfExperts({shared, Dense(3)}, {.top_k = 2})(shared(x)));
  const std::string bytes = saved_bytes(model);
  const TemporaryFolder folder;
  const auto path = folder / "model.keras";
  for (const auto& entry : {std::pair{"max_file_bytes", &LoadLimits::max_file_bytes},
                            {"max_config_bytes", &LoadLimits::max_config_bytes},
                            {"max_nesting", &LoadLimits::max_nesting},
                            {"max_layers", &LoadLimits::max_layers},
                            {"max_ops", &LoadLimits::max_ops}}) {
    const auto at = [&](std::int64_t value) {
      LoadLimits limits;
      limits.*entry.second = value;
      return limits;
    };
    const auto is_too_low = [&](std::int64_t value) {
      return static_cast<bool>(refuses([&] { from_bytes(bytes, {.limits = at(value)}); }, {}));
    };
    const std::int64_t least =
        *std::ranges::partition_point(std::views::iota(0, 1 << 17), is_too_low);
    write_text(path, "earlier");
    EXPECT_TRUE(refuses([&] { model.save(path, {at(least - 1)}); }, {entry.first}));
    EXPECT_EQ(read_text(path), "earlier");
    model.save(path, {at(least)});
    EXPECT_EQ(read_text(path), bytes);
  }
}

TEST(Limits, AllowAHundredNestedConditionals) {
  const Tensor x = Input({1});
  const std::function<Tensor(int)> from = [&](int level) {
    if (level == 100) return x;
    return ops::cond(
        x > level, [&] { return from(level + 1); }, [&] { return x * level; });
  };
  const Array rows = floats({2.5, 39.5, 200}, {3, 1});
  EXPECT_TRUE(near(reloaded(Model(x, from(0))).predict(rows), floats({7.5, 1580, 200}, {3, 1})));
}

TEST(Limits, AreNotTheOnlyReasonToRefuseASave) {
  // JSON cannot tell these names apart.
  const Tensor x = Input({1});
  const Model model(x, Dense(1, {.name = "\xE9"})(Dense(1, {.name = "\xE8"})(x)));
  EXPECT_TRUE(refuses([&] { saved_bytes(model); }, {"load_model would refuse", "two layers"}));
}

TEST(Scale, AChainOf20000LayersSavesAndLoads) {
  const Tensor x = Input({1});
  Tensor y = x;
  for (int i = 0; i < 20'000; ++i)
    y = Dense(1, {.use_bias = false, .kernel_initializer = "ones"})(y);
  const Model model(x, y);
  model.layers()[12'345].set_weights({floats({3}, {1, 1})});
  const Model copy = reloaded(model);
  EXPECT_EQ(snapshot(copy), snapshot(model));
  EXPECT_EQ(copy.predict(floats({2}, {1, 1})).item<float>(), 6);
}

TEST(Threads, LoadDifferentFilesAtOnce) {
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    const Model model = small_model();
    threads.emplace_back([bytes = saved_bytes(model), want = snapshot(model)] {
      for (int round = 0; round < 10; ++round) EXPECT_EQ(snapshot(from_bytes(bytes)), want);
    });
  }
}

// A limit on the size of files stops a write part of the way. With SIGXFSZ ignored the write fails,
// as on a full disk; with a handler that raises SIGKILL, the process dies inside it.
class FailedSaveDeathTest : public testing::Test {
 protected:
  void SetUp() override {
    GTEST_FLAG_SET(death_test_style, "fast");  // The child must see the same folder.
    small_model().save(path);
    earlier = read_text(path);
  }
  void TearDown() override { EXPECT_EQ(read_text(path), earlier); }

  bool save_fails(void (*on_signal)(int)) const {
    std::signal(SIGXFSZ, on_signal);
    set_limit(RLIMIT_FSIZE, earlier.size() / 2);
    return refuses([&] { next.save(path); }, {"cannot write", "model.keras"});
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder / "model.keras";
  Model next = small_model();
  std::string earlier;
};

TEST_F(FailedSaveDeathTest, AFullDiskLeavesTheEarlierFileAndNoOther) {
  EXPECT_EXIT(std::_Exit(save_fails(SIG_IGN) ? 0 : 1), testing::ExitedWithCode(0), "");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(path.parent_path()), {}), 1);
}

TEST_F(FailedSaveDeathTest, AKilledSaveLeavesTheEarlierFile) {
  EXPECT_EXIT(save_fails([](int) { std::raise(SIGKILL); }), testing::KilledBySignal(SIGKILL), "");
}

TEST(FailedSave, NamesThePath) {
  const TemporaryFolder folder;
  EXPECT_TRUE(refuses([&] { small_model().save(folder / "no/model.keras"); }, {"no/model.keras"}));
  EXPECT_TRUE(refuses([&] { small_model().save(folder / "model.h5"); }, {".keras"}));
  EXPECT_TRUE(refuses([&] { Sequential({Dense(1)}).save(folder / "a.keras"); }, {"no shape"}));
}

}  // namespace
}  // namespace switchyard::tests
