#include <cmath>
#include <numbers>
#include <numeric>
#include <switchyard/ops.hpp>

#include "files/op_call.hpp"
#include "ops/composed/axes.hpp"
#include "ops/internal.hpp"

namespace switchyard::detail {
namespace {

template <Tensor (*function)(const Tensor&)>
Tensor unary(OpCall& c) {
  return function(c.tensor());
}

template <Tensor (*function)(const Operand&, const Operand&)>
Tensor binary(OpCall& c) {
  const Operand first = c.operand("x1");
  return function(first, c.operand("x2"));
}

template <Tensor (*function)(const Tensor&, const ops::Axes&, bool)>
Tensor reduction(OpCall& c) {
  c.fixed("initial", {});
  const Tensor x = c.in_dtype(c.tensor());
  return c.get<Config>("axis") == Config::List() ? x
                                                 : function(x, c.axes(), c.get("keepdims", false));
}

// With no axis, NumPy works on the flattened tensor.
std::pair<Tensor, int> along_axis(OpCall& c) {
  const Tensor x = c.tensor();
  const auto axis = c.get<std::optional<int>>("axis");
  return {axis ? x : ops::reshape(x, {-1}), axis.value_or(0)};
}

template <Tensor (*function)(const Tensor&, int)>
Tensor extreme_position(OpCall& c) {
  const auto [x, axis] = along_axis(c);
  Tensor position = function(x, axis);
  if (!c.get("keepdims", false)) return position;
  require(!c.axes().empty(), "keepdims without an axis is not supported");
  return ops::expand_dims(position, axis);
}

template <Tensor (*function)(const Tensor&, const Tensor&, int)>
Tensor gather(OpCall& c) {
  const auto [x, axis] = along_axis(c);
  return function(x, c.tensor("indices"), axis);
}

template <Tensor (*function)(const Tensor&, int)>
Tensor ordered(OpCall& c) {
  const auto [x, axis] = along_axis(c);
  return function(c.in_dtype(x), axis);
}

ops::Extents extents(const Config& sizes) {
  ops::Extents result;
  for (const auto size : read_as<std::vector<std::optional<Index>>>(sizes))
    result.emplace_back(size.value_or(-1));
  return result;
}

Tensor get_item(OpCall& c) {
  Tensor x = c.tensor();
  const Config& given = c.next("key");
  const Config::List key = given.is_list() ? given.list() : Config::List(1, given);
  const auto is = [](const Config& entry, const char* kind) {
    return entry.get("class_name") == kind;
  };
  Index left_out = x.rank() - std::ranges::count_if(key, [&](const Config& entry) {
                     return !entry.is_null() && !is(entry, "__ellipsis__");
                   });
  require(left_out >= 0, "has too many indices for shape {}", dims_of(x));
  int axis = 0;
  for (const Config& entry : key) {
    if (entry.is_null()) {
      x = ops::expand_dims(x, axis++);
    } else if (is(entry, "__ellipsis__")) {
      axis += static_cast<int>(std::exchange(left_out, 0));
    } else if (is(entry, "__slice__")) {
      const Config& bounds = entry.at("config");
      std::vector<ops::Range> ranges(++axis);
      ranges.back() = {read_as<std::optional<Index>>(bounds.get("start")),
                       read_as<std::optional<Index>>(bounds.get("stop")),
                       read_as<Index>(bounds.get("step"), 1)};
      if (ranges.back().start || ranges.back().stop || ranges.back().step != 1)
        x = ops::slice(x, ranges);
    } else {
      x = ops::take(x, entry.integer(), axis);
    }
  }
  return x;
}

Tensor expand_dims(OpCall& c) {
  Tensor x = c.tensor();
  std::vector<int> axes = c.axes();
  const Dims result = Dims::filled(std::min(x.rank() + static_cast<int>(axes.size()), 8), 1);
  for (int& axis : axes) axis = result.axis(axis);
  std::ranges::sort(axes);
  for (const int axis : axes) x = ops::expand_dims(x, axis);
  return x;
}

Tensor squeeze(OpCall& c) {
  Tensor x = c.tensor();
  const Dims shape = dims_of(x);
  std::vector<int> axes = c.axes();
  for (int& axis : axes) axis = shape.axis(axis);
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (axes.empty() ? shape[axis] == 1 : std::ranges::count(axes, axis) > 0)
      x = ops::squeeze(x, axis);
  }
  return x;
}

Tensor moveaxis(OpCall& c) {
  const Tensor x = c.tensor();
  const int from = dims_of(x).axis(c.need<int>("source"));
  return move_axis(x, from, dims_of(x).axis(c.need<int>("destination")));
}

Tensor swapaxes(OpCall& c) {
  const Tensor x = c.tensor();
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  const int first = dims_of(x).axis(c.need<int>("axis1"));
  std::swap(order[first], order[dims_of(x).axis(c.need<int>("axis2"))]);
  return ops::transpose(x, order);
}

Tensor pad(OpCall& c) {
  const Tensor x = c.tensor();
  const auto mode = c.get<std::string>("mode", "constant");
  std::vector<std::array<Index, 2>> widths;
  for (const auto& pair : c.need<std::vector<std::vector<Index>>>("pad_width")) {
    require(pair.size() == 2, "pad_width must hold pairs");
    widths.push_back({pair[0], pair[1]});
  }
  if (widths.size() == 1) widths.resize(x.rank(), std::array(widths[0]));
  const Config& value = c.next("constant_values");
  if (mode != "constant") return ops::pad(x, widths, mode);
  return ops::pad(x, widths, value.is_null() ? 0 : read_as<Array>(value).item<double>());
}

Tensor roll(OpCall& c) {
  const Tensor x = c.tensor();
  const auto shifts = c.need<std::vector<Index>>("shift");
  const std::vector<int> axes = c.axes();
  require(shifts.size() == 1 || shifts.size() == axes.size(), "needs a shift for each axis");
  if (axes.empty()) return reshape_like(ops::roll(ops::reshape(x, {-1}), shifts.at(0), 0), x);
  Tensor y = x;
  for (std::size_t i = 0; i < axes.size(); ++i)
    y = ops::roll(y, shifts[i % shifts.size()], axes[i]);
  return y;
}

Tensor round_to_decimals(OpCall& c) {
  const Tensor x = c.tensor();
  const int decimals = c.get("decimals", 0);
  if (decimals == 0 || (decimals > 0 && !is_real(x.dtype()))) return ops::round(x);
  const double factor = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return cast_to(decimals > 0 ? ops::round(x * factor) / factor : ops::round(x / factor) * factor,
                 x.dtype());
}

Tensor norm(OpCall& c) {
  const Tensor x = c.tensor();
  std::vector<int> axes = c.axes();
  const auto order = c.get<Config>("ord");
  const bool keepdims = c.get("keepdims", false);
  if (order.is_null() || order == "fro") return ops::norm(x, axes, keepdims);
  if (axes.empty() && x.rank() == 2) axes = {0, 1};
  const double p = order.is_number() ? order.real() : 0;
  if (axes.size() != 2) return ops::norm(x, axes, keepdims, order.real());
  // A matrix's norm is an extreme among the sums of its columns, or of its rows.
  require(std::abs(p) == 1 || std::isinf(p), "ord = {} is not supported for matrices", order);
  const Tensor sums = ops::sum(ops::abs(as_real(x)), axes[std::isinf(p) ? 1 : 0], true);
  return (p > 0 ? ops::max : ops::min)(sums, axes, keepdims);
}

// A list of numbers and scalar tensors, or one vector.
ops::Extents start_indices(OpCall& c) {
  const Config& given = c.next("start_indices");
  if (!given.is_list()) return c.to_tensor(given);
  ops::Extents starts;
  for (const Config& start : given.list())
    starts.push_back(start.is_number() ? ops::Extent(start.integer()) : c.to_tensor(start));
  return starts;
}

Tensor slice_update(OpCall& c) {
  const Tensor x = c.tensor("inputs");
  const ops::Extents starts = start_indices(c);
  return ops::slice_update(x, starts, c.tensor("updates"));
}

Tensor tensordot(OpCall& c) {
  const Tensor a = c.tensor("x1");
  const Tensor b = c.tensor("x2");
  const Config axes = c.get("axes", Config(2));
  if (axes.is_number()) return ops::tensordot(a, b, read_as<int>(axes));
  return ops::tensordot(a, b, read_as<std::vector<int>>(axes.at(0)),
                        read_as<std::vector<int>>(axes.at(1)));
}

const std::map<std::string_view, OpRule>& rules() {
  // Never destroyed, so that a static destructor can load a model.
  static const auto& table = *new std::map<std::string_view, OpRule>{
      {"Abs", unary<ops::abs>},
      {"Absolute", unary<ops::abs>},
      {"Add", binary<ops::add>},
      {"All", reduction<ops::all>},
      {"Amax", reduction<ops::max>},
      {"Amin", reduction<ops::min>},
      {"Any", reduction<ops::any>},
      {"Arccos", unary<ops::arccos>},
      {"Arccosh", unary<ops::arccosh>},
      {"Arcsin", unary<ops::arcsin>},
      {"Arcsinh", unary<ops::arcsinh>},
      {"Arctan", unary<ops::arctan>},
      {"Arctan2",
       [](OpCall& c) {
         const Tensor y = c.tensor("x1");
         return ops::arctan2(y, c.tensor("x2"));
       }},
      {"Arctanh", unary<ops::arctanh>},
      {"Argmax", extreme_position<ops::argmax>},
      {"Argmin", extreme_position<ops::argmin>},
      {"Argsort", ordered<ops::argsort>},
      {"BroadcastTo",
       [](OpCall& c) { return ops::broadcast_to(c.tensor(), extents(c.need<Config>("shape"))); }},
      {"Cast", [](OpCall& c) { return c.in_dtype(c.tensor()); }},
      {"Ceil", unary<ops::ceil>},
      {"Clip",
       [](OpCall& c) {
         return ops::clip(c.tensor(), c.to_operand(c.need<Config>("x_min")),
                          c.to_operand(c.need<Config>("x_max")));
       }},
      {"Concatenate",
       [](OpCall& c) { return ops::concatenate(c.tensors("xs"), c.get("axis", 0)); }},
      {"ConvertToTensor",
       [](OpCall& c) {
         c.fixed("sparse", false);
         c.fixed("ragged", false);
         return c.in_dtype(c.tensor());
       }},
      {"Copy", [](OpCall& c) { return c.tensor(); }},
      {"Cos", unary<ops::cos>},
      {"Cosh", unary<ops::cosh>},
      {"Cumsum", ordered<ops::cumsum>},
      {"Divide", binary<ops::divide>},
      {"Dot",
       [](OpCall& c) {
         const Tensor a = c.tensor("x1");
         const Tensor b = c.tensor("x2");
         if (a.rank() == 0 || b.rank() == 0) return a * b;
         return ops::tensordot(a, b, std::vector{a.rank() - 1}, {std::max(b.rank() - 2, 0)});
       }},
      {"Einsum",
       [](OpCall& c) {
         Tensors operands;
         while (c.has_next()) operands.push_back(c.tensor());
         return ops::einsum(c.need<std::string>("subscripts"), operands);
       }},
      {"Elu", [](OpCall& c) { return ops::elu(c.tensor(), c.get("alpha", 1.0)); }},
      {"Equal", binary<ops::equal>},
      {"Erf", unary<ops::erf>},
      {"Exp", unary<ops::exp>},
      {"ExpandDims", expand_dims},
      {"Expm1", unary<ops::expm1>},
      {"Flip", [](OpCall& c) { return ops::flip(c.tensor(), c.axes()); }},
      {"Floor", unary<ops::floor>},
      {"FloorDivide", binary<ops::floor_divide>},
      {"Gelu", [](OpCall& c) { return ops::gelu(c.tensor(), c.get("approximate", true)); }},
      {"GetItem", get_item},
      {"Greater", binary<ops::greater>},
      {"GreaterEqual", binary<ops::greater_equal>},
      {"HardSigmoid", unary<ops::hard_sigmoid>},
      {"HardSilu", unary<ops::hard_silu>},
      {"Isfinite", unary<ops::isfinite>},
      {"Isnan", unary<ops::isnan>},
      {"LeakyRelu",
       [](OpCall& c) { return ops::leaky_relu(c.tensor(), c.get("negative_slope", 0.2)); }},
      {"Less", binary<ops::less>},
      {"LessEqual", binary<ops::less_equal>},
      {"Log", unary<ops::log>},
      {"Log10", [](OpCall& c) { return ops::log(c.tensor()) / std::numbers::ln10; }},
      {"Log1p", unary<ops::log1p>},
      {"Log2", [](OpCall& c) { return ops::log(c.tensor()) / std::numbers::ln2; }},
      {"LogSigmoid", unary<ops::log_sigmoid>},
      {"LogSoftmax", [](OpCall& c) { return ops::log_softmax(c.tensor(), c.get("axis", -1)); }},
      {"LogicalAnd", binary<ops::logical_and>},
      {"LogicalNot", unary<ops::logical_not>},
      {"LogicalOr", binary<ops::logical_or>},
      {"LogicalXor", binary<ops::logical_xor>},
      {"Logsumexp", reduction<ops::logsumexp>},
      {"Matmul",
       [](OpCall& c) {
         const Tensor a = c.tensor("x1");
         return ops::matmul(a, c.tensor("x2"));
       }},
      {"Max", reduction<ops::max>},
      {"Maximum", binary<ops::maximum>},
      {"Mean", reduction<ops::mean>},
      {"Min", reduction<ops::min>},
      {"Minimum", binary<ops::minimum>},
      {"Mod", binary<ops::mod>},
      {"Moveaxis", moveaxis},
      {"Multiply", binary<ops::multiply>},
      {"Negative", unary<ops::negative>},
      {"Norm", norm},
      {"NotEqual", binary<ops::not_equal>},
      {"OneHot",
       [](OpCall& c) {
         c.fixed("axis", -1);
         c.fixed("sparse", false);
         return c.in_dtype(ops::one_hot(cast_to(c.tensor(), int32), c.need<Index>("num_classes")));
       }},
      {"OnesLike", [](OpCall& c) { return c.in_dtype(ops::ones_like(c.tensor())); }},
      {"Pad", pad},
      {"Power", binary<ops::power>},
      {"Prod", reduction<ops::prod>},
      {"Ravel", [](OpCall& c) { return ops::reshape(c.tensor(), {-1}); }},
      {"Reciprocal", unary<ops::reciprocal>},
      {"Relu", unary<ops::relu>},
      {"Relu6", unary<ops::relu6>},
      {"Repeat",
       [](OpCall& c) {
         const auto [x, axis] = along_axis(c);
         return ops::repeat(x, c.need<Index>("repeats"), axis);
       }},
      {"Reshape",
       [](OpCall& c) { return ops::reshape(c.tensor(), extents(c.need<Config>("newshape"))); }},
      {"Roll", roll},
      {"Round", round_to_decimals},
      {"Rsqrt", unary<ops::rsqrt>},
      {"Scatter",
       [](OpCall& c) {
         const Tensor indices = c.tensor("indices");
         return ops::scatter(indices, c.tensor("values"), extents(c.need<Config>("shape")));
       }},
      {"SegmentSum",
       [](OpCall& c) {
         const Tensor data = c.tensor("data");
         (void)c.get("sorted", false);
         return ops::segment_sum(data, c.tensor("segment_ids"), c.need<Index>("num_segments"));
       }},
      {"Selu", unary<ops::selu>},
      {"Sigmoid", unary<ops::sigmoid>},
      {"Sign", unary<ops::sign>},
      {"Silu", unary<ops::silu>},
      {"Sin", unary<ops::sin>},
      {"Sinh", unary<ops::sinh>},
      {"Size", unary<ops::size>},
      {"SliceUpdate", slice_update},
      {"Softmax", [](OpCall& c) { return ops::softmax(c.tensor(), c.get("axis", -1)); }},
      {"Softplus", unary<ops::softplus>},
      {"Softsign", unary<ops::softsign>},
      {"Sort", ordered<ops::sort>},
      {"Sqrt", unary<ops::sqrt>},
      {"Square", unary<ops::square>},
      {"Squeeze", squeeze},
      {"Stack", [](OpCall& c) { return ops::stack(c.tensors("x"), c.get("axis", 0)); }},
      {"Std", reduction<ops::std>},
      {"StopGradient", [](OpCall& c) { return ops::stop_gradient(c.tensor("variable")); }},
      {"Subtract", binary<ops::subtract>},
      {"Sum", reduction<ops::sum>},
      {"Swapaxes", swapaxes},
      {"Take", gather<ops::take>},
      {"TakeAlongAxis", gather<ops::take_along_axis>},
      {"Tan", unary<ops::tan>},
      {"Tanh", unary<ops::tanh>},
      {"Tensordot", tensordot},
      {"Tile",
       [](OpCall& c) { return ops::tile(c.tensor(), c.need<std::vector<Index>>("repeats")); }},
      {"Transpose", [](OpCall& c) { return ops::transpose(c.tensor(), c.axes("axes")); }},
      {"Tril", [](OpCall& c) { return ops::tril(c.tensor(), c.get("k", 0)); }},
      {"Triu", [](OpCall& c) { return ops::triu(c.tensor(), c.get("k", 0)); }},
      {"TrueDivide", binary<ops::divide>},
      {"Var", reduction<ops::var>},
      {"Where",
       [](OpCall& c) {
         const Tensor condition = c.tensor("condition");
         const Operand if_true = c.operand("x1");
         return ops::where(condition, if_true, c.operand("x2"));
       }},
      {"ZerosLike", [](OpCall& c) { return c.in_dtype(ops::zeros_like(c.tensor())); }}};
  return table;
}

Tensors split(OpCall& c) {
  const Tensor x = c.tensor();
  const int axis = dims_of(x).axis(c.get("axis", 0));
  const auto cuts = c.need<Config>("indices_or_sections");
  if (cuts.is_number()) return ops::split(x, read_as<int>(cuts), axis);
  auto stops = read_as<std::vector<std::optional<Index>>>(cuts);
  stops.emplace_back();
  std::vector<ops::Range> ranges(axis + 1);
  Tensors parts;
  for (const std::optional<Index> stop : stops) {
    ranges.back() = {ranges.back().stop, stop};
    parts.push_back(ops::slice(x, ranges));
  }
  return parts;
}

Tensors unstack(OpCall& c) {
  const Tensor x = c.tensor();
  const int axis = c.get("axis", 0);
  const auto given = c.get<std::optional<Index>>("num");
  const Index count = given ? *given : Index{x.shape()[axis]};
  Tensors parts;
  for (Index i = 0; i < count; ++i) parts.push_back(ops::take(x, i, axis));
  return parts;
}

Tensors outputs_of(const std::string& name, OpCall& c) {
  if (name == "Split") return split(c);
  if (name == "Unstack") return unstack(c);
  if (name == "TopK") {
    c.fixed("sorted", true);
    const ops::TopK top = ops::top_k(c.tensor(), c.need<int>("k"));
    return {top.values, top.indices};
  }
  const auto found = rules().find(name);
  const OpRule rule = found != rules().end() ? found->second : layer_op_rule(name);
  require(rule != nullptr, "this op is not supported");
  return {rule(c)};
}

}  // namespace

bool is_op_entry(const Config& entry) {
  const Config& module = entry.get("module");
  return module.is_text() &&
         (module.text().starts_with("keras.src.ops") || module.text().starts_with("keras.ops"));
}

Tensors call_keras_op(const Config& entry, const Config& call, const Resolve& resolve) {
  const std::string& name = entry.at("class_name").text();
  return in_context(fmt::format("op {} {}", name, entry.get("name")), [&] {
    OpCall arguments(entry.get("config"), call, resolve);
    Tensors outputs = outputs_of(name, arguments);
    arguments.finish();
    return outputs;
  });
}

}  // namespace switchyard::detail
