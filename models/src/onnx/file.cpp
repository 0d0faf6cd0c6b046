// A Document as protobuf's messages, and those as a file.
#include "onnx/file.hpp"

#include <onnx/onnx_pb.h>

#include <bit>

#include "io/files.hpp"

namespace switchyard::detail::to_onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is little-endian");

// The first set with LayerNormalization, and the version of the format that came with it.
constexpr int opset = 17;
constexpr int format_version = 8;

// Makes the messages without the constants' values, since it is not yet known where those go.
class Messages {
 public:
  struct Blank {
    onnx::TensorProto* tensor;
    std::string_view bytes;
  };

  explicit Messages(const Document& document) : document_(document) {
    model.set_ir_version(format_version);
    model.set_producer_name("switchyard");
    model.set_producer_version(SWITCHYARD_VERSION);
    model.add_opset_import()->set_version(opset);
    fill(*model.mutable_graph(), document.graphs[0]);
  }

  onnx::ModelProto model;
  std::vector<Blank> blanks;

 private:
  std::string name_of(Wire wire) const {
    return wire.defined() ? document_.sources[wire.id].name : "";
  }

  // Engines may take axes of one name to be of one size, so only the model's own ports name theirs.
  void fill(onnx::ValueInfoProto& info, const Port& port, bool names_axes) const {
    info.set_name(name_of(port.wire));
    onnx::TypeProto::Tensor& type = *info.mutable_type()->mutable_tensor_type();
    type.set_elem_type(static_cast<int>(element_type(port.wire.dtype)));
    if (!port.shape.ranked()) return;
    onnx::TensorShapeProto& shape = *type.mutable_shape();
    for (int axis = 0; axis < port.shape.rank(); ++axis) {
      const Index size = port.shape[axis];
      onnx::TensorShapeProto::Dimension& dimension = *shape.add_dim();
      if (size >= 0) {
        dimension.set_dim_value(size);
      } else if (names_axes) {
        dimension.set_dim_param(size == batch_rows ? "batch"
                                                   : fmt::format("{}_axis{}", info.name(), axis));
      }
    }
  }

  void fill(onnx::AttributeProto& attribute, const Setting& setting) {
    using Kind = onnx::AttributeProto;
    attribute.set_name(setting.name);
    if (const auto* integer = std::get_if<Index>(&setting.value)) {
      attribute.set_type(Kind::INT);
      attribute.set_i(*integer);
    } else if (const auto* real = std::get_if<float>(&setting.value)) {
      attribute.set_type(Kind::FLOAT);
      attribute.set_f(*real);
    } else if (const auto* text = std::get_if<std::string>(&setting.value)) {
      attribute.set_type(Kind::STRING);
      attribute.set_s(*text);
    } else if (const auto* integers = std::get_if<std::vector<Index>>(&setting.value)) {
      attribute.set_type(Kind::INTS);
      for (const Index each : *integers) attribute.add_ints(each);
    } else if (const auto* reals = std::get_if<std::vector<float>>(&setting.value)) {
      attribute.set_type(Kind::FLOATS);
      for (const float each : *reals) attribute.add_floats(each);
    } else if (const auto* texts = std::get_if<std::vector<std::string>>(&setting.value)) {
      attribute.set_type(Kind::STRINGS);
      for (const std::string& each : *texts) attribute.add_strings(each);
    } else {
      attribute.set_type(Kind::GRAPH);
      fill(*attribute.mutable_g(), *std::get<Graph*>(setting.value));
    }
  }

  void fill(onnx::NodeProto& node, const Step& step) {
    node.set_op_type(step.type);
    node.set_name(fmt::format("{} #{}", step.label, step.outputs[0].id));
    for (const Wire wire : step.inputs) node.add_input(name_of(wire));
    for (const Wire wire : step.outputs) node.add_output(name_of(wire));
    for (const Setting& setting : step.settings) fill(*node.add_attribute(), setting);
  }

  void fill(onnx::TensorProto& tensor, const Source& source) {
    const Array& value = *source.constant;
    tensor.set_name(source.name);
    tensor.set_data_type(static_cast<int>(element_type(value.dtype())));
    for (const Index size : Dims(value.shape())) tensor.add_dims(size);
    blanks.push_back({&tensor, contents_of(value)});
  }

  void fill(onnx::GraphProto& message, const Graph& graph) {
    const bool is_model = graph.outer == nullptr;
    message.set_name(is_model && !document_.name.empty() ? document_.name
                                                         : fmt::format("graph{}", graphs_++));
    for (const Port& port : graph.inputs) fill(*message.add_input(), port, is_model);
    for (const Port& port : graph.outputs) fill(*message.add_output(), port, is_model);
    for (const int id : graph.constants) fill(*message.add_initializer(), document_.sources[id]);
    for (const Step& step : graph.steps) fill(*message.add_node(), step);
  }

  const Document& document_;
  int graphs_ = 0;
};

// The file beside a model that holds its weights.
class ExternalData {
 public:
  explicit ExternalData(const std::filesystem::path& path)
      : name_(path.filename().string()), file_(path) {}

  // Each starts on a page, so that an engine can map it.
  void add(onnx::TensorProto& tensor, std::string_view bytes) {
    constexpr Index page = 4096;
    const Index offset = round_up(size_, page);
    file_.append(std::string(offset - size_, '\0'));
    file_.append(bytes);
    size_ = offset + std::ssize(bytes);
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
    const auto note = [&](const char* key, const std::string& value) {
      onnx::StringStringEntryProto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    };
    note("location", name_);
    note("offset", std::to_string(offset));
    note("length", std::to_string(bytes.size()));
  }
  void commit() { file_.commit(); }

 private:
  std::string name_;
  OutputFile file_;
  Index size_ = 0;
};

}  // namespace

void write_document(const Document& document, const std::filesystem::path& path,
                    Index largest_file) {
  // Shape inference reads the small constants, and only from the model's own file.
  constexpr std::size_t least_external_bytes = 1024;
  // For the tag and the length of a tensor's values, and the longer lengths around it.
  constexpr std::size_t framing_bytes = 32;
  Messages messages(document);
  std::size_t size = messages.model.ByteSizeLong();
  for (const auto& blank : messages.blanks) size += blank.bytes.size() + framing_bytes;

  OutputFile file(path);
  std::optional<ExternalData> data;
  if (std::cmp_greater(size, largest_file)) data.emplace(path.string() + ".data");
  for (const auto& [tensor, bytes] : messages.blanks) {
    if (data && bytes.size() >= least_external_bytes) {
      data->add(*tensor, bytes);
    } else {
      tensor->set_raw_data(std::string(bytes));
    }
  }
  require(std::in_range<int>(messages.model.ByteSizeLong()),
          "its graph alone is beyond the 2 GB that an ONNX file can hold");
  file.append(messages.model.SerializeAsString());
  if (data) data->commit();
  file.commit();
}

}  // namespace switchyard::detail::to_onnx
