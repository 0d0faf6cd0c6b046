// The .safetensors export: what it holds, that released files keep their meaning, and bad files.
#include <cstdlib>
#include <switchyard/datasets.hpp>
#include <switchyard/layers.hpp>

#include "files/for_runtime.hpp"
#include "files/json.hpp"
#include "models/saved_files.hpp"
#include "ops/registry.hpp"
#include "support/exported.hpp"

namespace switchyard::tests {
namespace {

using detail::TensorFile;

// What built-in layers make that a .keras file never records.
Model layers_with_own_ops() {
  const Tensor x = Input({4}), text = Input({.shape = {}, .text = true});
  const Tensor steps = Reshape({2, 2})(x);
  const Layer attention = MultiHeadAttention(2, 3, {.dropout = 0.25, .sliding_window = 2});
  Tensors parts{LSTM(3, {.return_sequences = true, .go_backwards = true})(steps),
                GRU(2, {.recurrent_activation = "hard_sigmoid"})(steps),
                SimpleRNN(2, {.activation = "relu"})(steps),
                attention(steps, steps, {.training = true, .use_causal_mask = true}),
                GroupNormalization({.groups = 2})(x),
                Discretization({.bin_boundaries = {{0, 0.5}}, .output_mode = "count"})(x),
                TextVectorization({.ngrams = {1, 2}, .vocabulary = {"a", "a b"}})(text),
                ops::pad(x, {{0, 0}, {1, 0}}, -INFINITY)};
  for (Tensor& part : parts) part = ops::reshape(ops::cast(part, float32), {ops::shape(x)[0], -1});
  return {{x, text}, ops::maximum(ops::concatenate(parts, 1), -9)};
}

// Those of every op that a .keras file can name, on one input.
Model recorded_ops() {
  const Tensor x = Input({4});
  Tensors parts;
  for (const char* name :
       {"format1-ops", "format2-ops", "format2-rows", "format2-sums", "format2-loops"}) {
    const Model model = load_model(fixture(std::string(name) + ".keras"));
    parts.push_back(Lambda([=](Tensor v) { return model(v); }, {.name = name})(x));
  }
  return {x, ops::concatenate(parts, 1)};
}

// A fixture is never written again. New ops get one of their own, from SWITCHYARD_NEW_FIXTURE.
void expect_export_keeps_meaning(const std::string& name, Model (*make)(),
                                 const std::vector<Array>& feed) {
  const auto outcome = [&](const std::filesystem::path& file) {
    const Runtime runtime = open_bytes(read_text(file));
    must(sy_set_random_seed(runtime.get(), 1));
    Array y;
    logged([&] { y = run_runtime(runtime.get(), feed)[0]; });
    return y;
  };
  const char* path = std::getenv("SWITCHYARD_NEW_FIXTURE");
  if (path != nullptr && std::filesystem::path(path).filename() == name) {
    make().export_to(path);
    write_npy(std::string(path) + ".npy", outcome(path));
  }
  logged([&] { EXPECT_TRUE(same_after_export(make(), {feed})); });
  EXPECT_TRUE(near(outcome(fixture(name)), read_npy(fixture(name + ".npy"))));
}

TEST(ExportFormat, Version1KeepsItsMeaning) {
  expect_export_keeps_meaning("export1-ops.safetensors", recorded_ops, {wave({5, 4})});
  expect_export_keeps_meaning("export1-layers.safetensors", layers_with_own_ops,
                              {wave({2, 4}), std::vector<std::string>{"A b, c", "a"}});
}

TEST(ExportFormat, TheFixturesHoldEveryOpThatAnExportMayName) {
  const std::string files = read_text(fixture("export1-ops.safetensors")) +
                            read_text(fixture("export1-layers.safetensors"));
  // Inlining replaces the first three, and the fourth serves only the third.
  const std::set<std::string_view> never_written{"training", "dot_product_attention", "add_loss",
                                                 "row_share"};
  for (const detail::OpDef* op : detail::all_ops()) {
    if (!op->can_be_exported() || never_written.contains(op->name)) continue;
    EXPECT_NE(files.find(fmt::format(R"(\"op\":\"{}\")", op->name)), std::string::npos) << op->name;
  }
}

Model small_routed() {
  const Tensor x = Input({2}), route = row_index();
  const Layer shared = Dense(2, {.name = "shared"});
  const Tensor y = SwitchCase({shared, Sequential({shared, shared})})(route, x);
  return {{x, route}, ops::where(ops::constant(Array::from<bool>({true, false}, {2})), y, 0)};
}

TEST(ExportFormat, WeightsArePlainAlignedTensorsHeldOnce) {
  const Model model = small_routed();
  const std::string bytes = exported_bytes(model);
  std::uint64_t length = 0;
  std::memcpy(&length, bytes.data(), sizeof length);
  EXPECT_EQ((8 + length) % 64, 0U);
  const detail::Config header = detail::parse_json(bytes.substr(8, length), {});
  EXPECT_EQ(header.at("__metadata__").at("switchyard.version"), "1");
  EXPECT_TRUE(header.get("shared/kernel_1").is_null());
  const detail::Config& kernel = header.at("shared/kernel");
  EXPECT_EQ(kernel.at("dtype"), "F32");
  const std::int64_t begin = kernel.at("data_offsets").list()[0].integer();
  EXPECT_EQ(begin % 4, 0);
  std::vector<float> values(4);
  std::memcpy(values.data(), bytes.data() + 8 + length + begin, 16);
  EXPECT_TRUE(near(floats(values, {2, 2}), model.weights()[0].value(), 0));
}

TEST(ExportFormat, TheChecksumIsFletchers) {
  // The words are "a", "U8", the size 2 in two halves, and 0x0201.
  const TensorFile file{.tensors = {{"a", Array::from<std::uint8_t>({1, 2}, {2})}}};
  const auto sum = [](int a, int u8, int two, int data) {
    return fmt::format("{:016x}", a * 0x61 + u8 * 0x3855 + two * 2 + data * 0x0201);
  };
  EXPECT_EQ(detail::checksum_of(file),
            sum(1, 1, 1, 1) + sum(5, 4, 3, 1) + sum(15, 10, 6, 1) + sum(35, 20, 10, 1));
}

TEST(ExportFormat, EveryCutAndEveryChangedByteIsRefused) {
  const std::string bytes = exported_bytes(small_routed());
  for (std::size_t size = 0; size < bytes.size(); ++size)
    ASSERT_TRUE(refuses([&] { open_bytes(bytes.substr(0, size)); }, {"cut short"})) << size;
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] ^= 1;
    ASSERT_TRUE(refuses([&] { open_bytes(damaged); }, {"cannot open the model"})) << at;
  }
  EXPECT_TRUE(refuses([&] { open_bytes(bytes + "x"); }, {"follow its last tensor"}));
  std::string weight_changed = bytes;
  weight_changed[bytes.size() - 4] ^= 1;
  EXPECT_TRUE(refuses([&] { open_bytes(weight_changed); }, {"checksum"}));
}

// With a checksum that fits.
std::string changed_export(const Model& model, const std::function<void(TensorFile&)>& change) {
  TensorFile file = detail::export_of(model);
  change(file);
  file.metadata[std::string(detail::checksum_key)] = detail::checksum_of(file);
  std::string bytes;
  detail::write_safetensors(file, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

TEST(ExportFormat, OtherFilesAreNamedForWhatTheyAre) {
  const Model model = small_routed();
  const auto refused = [&](void (*change)(TensorFile&), const std::string& words) {
    return refuses([&] { open_bytes(changed_export(model, change)); }, {words});
  };
  EXPECT_TRUE(refused([](TensorFile& f) { f.metadata["switchyard.version"] = "2"; }, "version 2"));
  EXPECT_TRUE(refused([](TensorFile& f) { f.metadata.clear(); }, "only tensors"));
  EXPECT_TRUE(refused([](TensorFile& f) { f.tensors.erase("shared/bias"); }, "shared/bias"));
  EXPECT_TRUE(refuses([&] { open_bytes(saved_bytes(model)); }, {"switchyard export"}));
  EXPECT_NO_THROW(
      open_bytes(changed_export(model, [](TensorFile& f) { f.metadata["format"] = "np"; })));
}

TEST(ExportFormat, AGraphIsNotTrusted) {
  const auto refused = [](const std::string& nodes, const std::string& words) {
    const std::string graph =
        R"({"inputs":[{"name":"x","dtype":"F32","shape":[-1,2,2,2]}],"outputs":["y"],)"
        R"("results":[1],"nodes":[)" +
        nodes + "]}";
    const auto change = [&](TensorFile& file) { file.metadata["switchyard.graph"] = graph; };
    return refuses([&] { open_bytes(changed_export(small_routed(), change)); }, {words});
  };
  const std::string none = R"({"op":"constant"},)";
  EXPECT_TRUE(refused(R"({"op":"teleport","inputs":[0]})", "teleport"));
  EXPECT_TRUE(refused(R"({"op":"dense","inputs":[0,0]})", "\"dense\" is not supported"));
  EXPECT_TRUE(refused(R"({"op":"exp","inputs":[1]})", "before it is made"));
  EXPECT_TRUE(refused(R"({"op":"exp","inputs":[0.5]})", "integer"));
  EXPECT_TRUE(refused(R"({"op":"exp"})", "graph is damaged"));
  EXPECT_TRUE(refused(R"({"op":"constant"})", "left out"));
  EXPECT_TRUE(refused(none + R"({"op":"exp","inputs":[1]})", "needs its input 0"));
  EXPECT_TRUE(refused(R"({"op":"refusal","inputs":[0,0]})", "must be bool"));
  EXPECT_TRUE(
      refused(R"({"op":"row_draws","inputs":[0],"ints":[0,0,0],"row_numbers":true})", "numbers"));
  const std::string attention = R"({"op":"attention","ints":[1,1,0],"reals":["1","0.5"],"inputs":)";
  EXPECT_TRUE(refused(attention + "[0,0,0,0]}", "draws cannot be"));
  EXPECT_TRUE(refused(none + attention + "[0,0,0,1]}", "go together"));
  EXPECT_TRUE(refused(std::string(100'000, '[') + std::string(100'000, ']'), "graph is damaged"));
}

TEST(ExportFormat, EachLimitIsNamedAndCanBeRaised) {
  const Tensor x = Input({2}), route = row_index();
  const Layer inner = SwitchCase({Dense(2), Dense(2)});
  const std::string bytes = exported_bytes(Model(
      {x, route}, ops::switch_case(route, {[&] { return inner(route, x); }, [&] { return x; }})));
  for (const auto& limit : {std::pair{&sy_options::max_file_bytes, "max_file_bytes"},
                            {&sy_options::max_config_bytes, "max_config_bytes"},
                            {&sy_options::max_nesting, "max_nesting"},
                            {&sy_options::max_ops, "max_ops"}}) {
    sy_options options{};
    options.*limit.first = 1;
    EXPECT_TRUE(refuses([&] { open_bytes(bytes, options); }, {limit.second}));
    options.*limit.first = 100'000;
    EXPECT_NO_THROW(open_bytes(bytes, options));
  }
}

TEST(ExportFormat, LoadModelOpensAnExportForPredicting) {
  const TemporaryFolder folder;
  const Model model = small_routed();
  model.metadata()["labels"] = {"a", "b"};
  model.export_to(folder / "model.safetensors");
  const Model loaded = load_model(folder / "model.safetensors");
  const std::vector<Array> feed{noise({3, 2}), ints({1, 0, 1})};
  EXPECT_TRUE(near(loaded.predict(feed)[0], model.predict(feed)[0], 0));
  EXPECT_EQ(loaded.output_names(), model.output_names());
  EXPECT_EQ(loaded.metadata(), model.metadata());
  EXPECT_TRUE(loaded.trainable_weights().empty());
  EXPECT_TRUE(refuses([&] { loaded.save(folder / "model.keras"); }, {"from an export"}));
  EXPECT_EQ(from_bytes(exported_bytes(loaded)).output_names(), model.output_names());
  loaded.add_loss(ops::sum(loaded.outputs()[0]), "total");
  EXPECT_EQ(loaded.output_names(), model.output_names());
  // The contents decide, and not the name.
  model.save(folder / "saved.safetensors");
  EXPECT_FALSE(load_model(folder / "saved.safetensors").trainable_weights().empty());
  EXPECT_TRUE(refuses([&] { load_model(folder / "model.safetensors", {.limits = {.max_ops = 3}}); },
                      {"model.safetensors", "max_ops"}));
}

TEST(ExportFormat, AFailedExportLeavesTheEarlierFile) {
  const TemporaryFolder folder;
  const Model model = small_routed();
  model.export_to(folder / "model.safetensors");
  const std::string before = read_text(folder / "model.safetensors");
  model.metadata()["label"] = {"\xE9"};
  EXPECT_TRUE(refuses([&] { model.export_to(folder / "model.safetensors"); }, {"UTF-8"}));
  EXPECT_EQ(read_text(folder / "model.safetensors"), before);
}

}  // namespace
}  // namespace switchyard::tests
