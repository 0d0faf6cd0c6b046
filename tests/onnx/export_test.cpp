// What an ONNX file holds. Its values are compared in ONNX Runtime by tests/interop/exports.
#include <onnx/checker.h>

#include <switchyard/layers/categories.hpp>
#include <switchyard/layers/convolution.hpp>
#include <switchyard/layers/embedding.hpp>
#include <switchyard/layers/recurrent.hpp>

#include "onnx/onnx.hpp"
#include "onnx/table.hpp"
#include "ops/registry.hpp"
#include "support/support.hpp"

namespace switchyard::tests {
namespace {

using Texts = std::vector<std::string>;
using Visit = std::function<void(const onnx::GraphProto& graph, int depth)>;

void visit_graphs(const onnx::GraphProto& graph, const Visit& visit, int depth = 0) {
  visit(graph, depth);
  for (const onnx::NodeProto& node : graph.node()) {
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_g()) visit_graphs(attribute.g(), visit, depth + 1);
    }
  }
}

// As "name: batch, 3".
Texts described(const google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>& ports) {
  Texts lines;
  for (const onnx::ValueInfoProto& port : ports) {
    Texts sizes;
    for (const auto& size : port.type().tensor_type().shape().dim())
      sizes.push_back(size.has_dim_value() ? std::to_string(size.dim_value()) : size.dim_param());
    lines.push_back(port.name() + ": " + detail::join(sizes));
  }
  return lines;
}

class Onnx : public testing::Test {
 protected:
  void write(const Model& model) {
    model.export_to(path);
    read();
  }
  void read() {
    ASSERT_TRUE(file.ParseFromString(read_text(path)));
    EXPECT_NO_THROW(onnx::checker::check_model(path.string()));
  }
  testing::AssertionResult is_refused(const Model& model, const Texts& words) const {
    return refuses([&] { model.export_to(path); }, words);
  }

  // For each node of a type, the number of graphs around it.
  std::multiset<int> depths_of(const std::string& type) const {
    std::multiset<int> depths;
    visit_graphs(file.graph(), [&](const onnx::GraphProto& graph, int depth) {
      for (const onnx::NodeProto& node : graph.node()) {
        if (node.op_type() == type) depths.insert(depth);
      }
    });
    return depths;
  }
  std::multiset<int> depths_of_matrices() const {
    std::multiset<int> depths;
    visit_graphs(file.graph(), [&](const onnx::GraphProto& graph, int depth) {
      for (const onnx::TensorProto& tensor : graph.initializer()) {
        if (tensor.dims_size() >= 2) depths.insert(depth);
      }
    });
    return depths;
  }
  auto files() const { return std::distance(std::filesystem::directory_iterator(folder / ""), {}); }

  TemporaryFolder folder;
  std::filesystem::path path = folder / "model.onnx";
  onnx::ModelProto file;
  Tensor x = Input({.shape = {8}, .name = "x"});
};

TEST(OnnxTable, HasAWriterOrAReasonForEveryOp) {
  std::multiset<std::string_view> unmatched;
  for (const auto& entry : detail::to_onnx::all_writers()) unmatched.insert(entry.op);
  for (const detail::OpDef* op : detail::all_ops()) {
    const std::size_t entries = unmatched.erase(op->name);
    EXPECT_TRUE(entries == 1 || (entries == 0 && op->decompose != nullptr))
        << op->name << " has " << entries << " entries in models/src/onnx";
  }
  // These are in no family of the registry.
  EXPECT_EQ(unmatched, (std::multiset<std::string_view>{"loop", "loop_gradient", "switch",
                                                        "switch_gradient"}));
}

TEST_F(Onnx, KeepsNamesAndFreeAxes) {
  const Tensor words = Input({.shape = {None}, .dtype = int32, .name = "words"});
  const Tensor level = batch_index("value2");
  const Tensor tags = Dense(3, {.name = "tags"})(Embedding(9, 4)(words));
  write(Model({words, level}, {tags, tags, level}, {.name = "tagger"}));
  EXPECT_EQ(file.graph().name(), "tagger");
  EXPECT_EQ(described(file.graph().input()), (Texts{"words: batch, words_axis1", "value2: 1"}));
  EXPECT_EQ(described(file.graph().output()),
            (Texts{"tags: batch, tags_axis1, 3", "tags_1: batch, tags_1_axis1, 3", "value2: 1"}));
  EXPECT_EQ(file.graph().input(0).type().tensor_type().elem_type(), onnx::TensorProto::INT32);
}

TEST_F(Onnx, ABranchAndItsWeightsLieBehindATreeOfIfs) {
  std::vector<Layer> heads;
  for (int i = 0; i < 8; ++i) heads.push_back(Dense(4));
  for (const bool per_row : {false, true}) {
    const Tensor index = per_row ? row_index() : batch_index();
    write(Model({x, index}, SwitchCase(heads)(index, x)));
    EXPECT_EQ(depths_of("If").size(), 7U);
    // For each row, a Loop goes over the branches that have any.
    EXPECT_EQ(depths_of("MatMul").count(per_row ? 4 : 3), 8U);
    EXPECT_EQ(depths_of_matrices(), depths_of("MatMul"));
  }
}

TEST_F(Onnx, WorkThatOneBranchUsesIsGuardedByIt) {
  const Tensor outside = Dense(8)(x);
  write(Model(x, ops::cond(
                     ops::sum(x, 1) > 0, [&] { return outside; }, [&] { return x; })));
  EXPECT_EQ(depths_of("MatMul"), std::multiset{1});
  EXPECT_EQ(depths_of("ScatterND"), (std::multiset{1, 1}));
}

TEST_F(Onnx, ALoopIsNotUnrolled) {
  const Dense block(8);
  write(Model(x, ops::while_loop([](Tensor h) { return ops::sum(h, 1) < 9; }, block, {x},
                                 {.maximum_iterations = 5})));
  EXPECT_EQ(depths_of("Loop"), std::multiset{0});
  EXPECT_EQ(depths_of("MatMul"), std::multiset{1});
}

TEST_F(Onnx, RecurrentLayersAreItsOwnWhereTheyFit) {
  const Tensor ids = Input({.shape = {None}, .dtype = int32});
  const Tensor words = Embedding(9, 4, {.mask_zero = true})(ids);
  write(Model(ids, {Bidirectional(LSTM(3))(words), GRU(3)(words), SimpleRNN(3)(words),
                    GRU(3, {.activation = "gelu"})(words)}));
  for (const auto& [type, count] : {std::pair{"LSTM", 2U}, {"GRU", 1U}, {"RNN", 1U}, {"Loop", 1U}})
    EXPECT_EQ(depths_of(type).size(), count) << type;
}

TEST_F(Onnx, SharedWeightsAreStoredOnceAndTrainingLeavesNoTrace) {
  const Tensor steps = Input({None, 4});
  const Conv1D shared(4, 3, {.use_bias = false});
  write(Model(steps, shared(Dropout(0.5)(shared(steps)))));
  EXPECT_EQ(depths_of("Conv").size(), 2U);
  EXPECT_EQ(depths_of_matrices().size(), 1U);
  EXPECT_TRUE(depths_of("RandomUniformLike").empty());
}

TEST_F(Onnx, RefusesByTheLayersNameAndKeepsTheEarlierFile) {
  write_text(path, "earlier");
  const Tensor steps = Input({.batch_shape = {2, 3, 4}}), index = batch_index();
  const Tensor remembered = LSTM(2, {.stateful = true, .name = "memory"})(steps);
  EXPECT_TRUE(is_refused(Model(steps, remembered), {"model.onnx", "\"memory\"", "state"}));

  const Tensor text = Input({.shape = Shape{}, .text = true});
  const Tensor ids = StringLookup({.vocabulary = {"a", "b"}, .name = "words"})(text);
  const Tensor routed = ops::switch_case(index, {[&] { return ids; }, [&] { return -ids; }});
  EXPECT_TRUE(is_refused(Model({text, index}, routed), {"\"words\"", "texts"}));

  const Tensor chosen = SwitchCase({Dense(1), Dense(1)}, {.name = "heads"})(index, x);
  EXPECT_TRUE(
      is_refused(Model({x, index}, ops::gradients(chosen, {x})), {"\"heads\"", "gradients"}));

  const SwitchCase ranks({[](Tensor t) { return t; }, [](Tensor t) { return ops::sum(t, 1); }},
                         {.name = "ranks"});
  EXPECT_TRUE(is_refused(Model({x, index}, ranks(index, x)), {"\"ranks\"", "number of axes"}));
  EXPECT_EQ(read_text(path), "earlier");
  EXPECT_EQ(files(), 1);
}

TEST_F(Onnx, NestsAsDeepAsProtobufReads) {
  const Tensor index = batch_index();
  const std::function<Tensor(int)> nested = [&](int depth) {
    if (depth == 0) return ops::sin(x);
    return ops::cond(
        index > depth, [&] { return nested(depth - 1); }, [&] { return x; }, {.name = "deep"});
  };
  write(Model({x, index}, nested(31)));
  EXPECT_EQ(depths_of("Sin"), std::multiset{31});
  EXPECT_TRUE(is_refused(Model({x, index}, nested(32)), {"\"deep\"", "nest"}));
}

TEST_F(Onnx, TheExtensionChoosesTheFormat) {
  const Model model(x, Dense(2)(x));
  for (const char* name : {"model", "model.keras", "model.onnx.gz"})
    EXPECT_TRUE(refuses([&] { model.export_to(folder / name); }, {name, ".safetensors or .onnx"}));
  EXPECT_TRUE(refuses([&] { model.export_to(folder / "none/model.onnx"); }, {"none/model.onnx"}));
  EXPECT_EQ(files(), 0);
  path = folder / "MODEL.OnNx";
  write(model);
  EXPECT_EQ(depths_of("MatMul").size(), 1U);
}

TEST_F(Onnx, WeightsBeyondTheLimitGoToExternalData) {
  const Tensor index = batch_index();
  const Model model({x, index}, SwitchCase({Dense(100), Dense(100)})(index, Dense(64)(x)));
  write(model);
  EXPECT_EQ(files(), 1);
  const auto size = static_cast<std::int64_t>(std::filesystem::file_size(path));
  detail::write_onnx(model, path, size - 1);
  read();
  const std::string data = read_text(folder / "model.onnx.data");
  std::multiset<std::string> stored, kernels;
  visit_graphs(file.graph(), [&](const onnx::GraphProto& graph, int /*depth*/) {
    for (const onnx::TensorProto& tensor : graph.initializer()) {
      if (tensor.data_location() != onnx::TensorProto::EXTERNAL) continue;
      std::map<std::string, std::string> place;
      for (const auto& entry : tensor.external_data()) place[entry.key()] = entry.value();
      EXPECT_EQ(place["location"], "model.onnx.data");
      stored.insert(data.substr(std::stoul(place["offset"]), std::stoul(place["length"])));
    }
  });
  for (const Array& weight : model.get_weights()) {
    if (weight.shape().rank() == 2) kernels.emplace(detail::to_onnx::contents_of(weight));
  }
  EXPECT_TRUE(stored == kernels);
}

}  // namespace
}  // namespace switchyard::tests
