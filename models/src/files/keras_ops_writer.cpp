#include <set>

#include "files/keras_ops.hpp"
#include "files/values.hpp"
#include "ops/internal.hpp"

namespace switchyard::detail {
namespace {

using NameSet = std::set<std::string_view>;

std::string camel_case(std::string_view name) {
  std::string result;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const bool starts_word = i == 0 || name[i - 1] == '_';
    if (name[i] != '_') result += starts_word ? static_cast<char>(name[i] - 'a' + 'A') : name[i];
  }
  return result;
}

Config list_or_null(const std::vector<Index>& numbers) {
  return numbers.empty() ? Config() : Config::List(numbers.begin(), numbers.end());
}

Config python_slice(Config start, Config stop, Config step) {
  Config slice;
  slice["class_name"] = "__slice__";
  slice["config"] = Config::Dict{
      {"start", std::move(start)}, {"stop", std::move(stop)}, {"step", std::move(step)}};
  return slice;
}

std::optional<Config> slice_key(const Node& node) {
  const Dims& shape = dims_of(node.inputs[0]);
  const Config whole = python_slice({}, {}, {});
  Config::List key(shape.rank(), whole);
  for (const SliceSpec::Cut& cut : node.attributes.as<SliceSpec>().cuts) {
    Config& entry = key[shape.axis(cut.axis)];
    if (entry != whole) return std::nullopt;
    entry = python_slice(written(cut.start), written(cut.stop), cut.step);
  }
  return key;
}

}  // namespace

std::optional<KerasOp> keras_op_for(const Node& node, Config::List operands) {
  // Never destroyed, so that a static destructor can save a model.
  static const NameSet& in_numpy = *new NameSet{
      "add",        "subtract", "multiply",      "divide",      "floor_divide", "mod",
      "power",      "maximum",  "minimum",       "equal",       "not_equal",    "less",
      "less_equal", "greater",  "greater_equal", "logical_and", "logical_or",   "logical_xor",
      "negative",   "sign",     "square",        "sqrt",        "reciprocal",   "exp",
      "expm1",      "log",      "log1p",         "sin",         "cos",          "tan",
      "arctan",     "sinh",     "cosh",          "tanh",        "floor",        "ceil",
      "round",      "isnan",    "isfinite",      "logical_not", "where",        "size"};
  static const NameSet& reductions =
      *new NameSet{"sum", "prod", "mean", "max", "min", "any", "all"};
  static const NameSet& along_axis =
      *new NameSet{"argmax", "argmin", "argsort", "cumsum", "expand_dims", "squeeze"};

  const std::string_view name = node.op->name;
  const Attributes& attributes = node.attributes;
  const auto axis = [&] { return Config::Dict{{"axis", attributes.as<AlongAxis>().axis}}; };
  const auto op = [&](const char* module, std::string_view spelling, Config::Dict config = {}) {
    return KerasOp{keras_object(std::string("keras.src.ops.") + module, camel_case(spelling),
                                std::move(config)),
                   std::move(operands)};
  };
  if (in_numpy.contains(name)) return op("numpy", name);
  // Keras would make the total unsigned.
  if (name == "sum" && node.inputs[0].dtype() == uint8) return std::nullopt;
  if (reductions.contains(name)) {
    const auto& [keepdims, axes] = attributes.as<ReductionSpec>();
    return op("numpy", name, {{"axis", list_or_null(axes)}, {"keepdims", keepdims}});
  }
  if (name == "take_along_axis")
    return op("numpy", name, {{"axis", attributes.as<TakeSpec>().axis}});
  if (along_axis.contains(name)) return op("numpy", name, axis());
  if (name == "take")
    return op("numpy", name,
              {{"axis", dims_of(node.inputs[0]).axis(attributes.as<TakeSpec>().axis)}});
  if (name == "abs") return op("numpy", "absolute");
  if (name == "relu" || name == "sigmoid" || name == "softplus") return op("nn", name);
  if (name == "softmax" || name == "log_softmax") return op("nn", name, axis());
  if (name == "erf" || name == "rsqrt") return op("math", name);
  if (name == "stop_gradient") return op("core", name);
  if (name == "cast") return op("core", name, {{"dtype", to_string(node.types[0].dtype)}});
  if (name == "transpose")
    return op("numpy", name, {{"axes", list_or_null(attributes.as<TransposeSpec>().axes)}});
  if ((name == "reshape" || name == "broadcast_to") && operands.size() == 1) {
    const std::vector<Index>& sizes = attributes.as<ExtentList>().sizes;
    return op(
        "numpy", name,
        {{name == "reshape" ? "newshape" : "shape", Config::List(sizes.begin(), sizes.end())}});
  }
  if (is_plain_matmul(node)) return op("numpy", name);
  if (name == "concatenate") {
    operands = Config::List(1, Config(operands));
    return op("numpy", name, axis());
  }
  if (name == "top_k_indices") {
    KerasOp top = op("math", "top_k", {{"k", attributes.as<TopKSpec>().count}});
    top.output = 1;
    return top;
  }
  if (name == "broadcast_like" && node.inputs[0].dtype() == node.inputs[1].dtype() &&
      (operands[0] == 0 || operands[0] == 1)) {
    const char* spelling = operands[0] == 0 ? "zeros_like" : "ones_like";
    operands.erase(operands.begin());
    return op("numpy", spelling);
  }
  if (name == "pad") {
    Config::List widths;
    for (const auto& [before, after] : attributes.as<PadSpec>().axes)
      widths.emplace_back(Config::List{before, after});
    return op("numpy", name, {{"pad_width", std::move(widths)}});
  }
  if (std::optional<Config> key = name == "slice" ? slice_key(node) : std::nullopt) {
    operands.push_back(std::move(*key));
    return op("numpy", "get_item");
  }
  return std::nullopt;
}

}  // namespace switchyard::detail
