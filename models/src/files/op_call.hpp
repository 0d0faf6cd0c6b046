#pragma once

#include "files/keras_ops.hpp"
#include "files/values.hpp"
#include "graph/leaves.hpp"
#include "ops/promotion.hpp"

namespace switchyard::detail {

using Resolve = std::function<Tensor(const Config&)>;

// Hands out the arguments of a call in order, and the op's settings by name.
class OpCall {
 public:
  OpCall(const Config& settings, const Config& call, const Resolve& resolve)
      : settings_(settings), call_(call), resolve_(resolve) {}

  const Config& next(const char* keyword) {
    const Config::List& given = call_.at("args").list();
    if (position_ < given.size()) return given[position_++];
    keywords_.insert(keyword);
    return call_.get("kwargs").get(keyword);
  }
  bool has_next() const { return position_ < call_.at("args").list().size(); }
  Tensor to_tensor(const Config& value) const {
    if (is_keras_tensor(value)) return with_mask(resolve_(value), {});
    const Array array = read_as<Array>(value);
    // Keras computes in float32, whatever NumPy made of a Python list.
    return array.dtype() == float64 && !has_float64_operand() ? make_constant(array.astype(float32))
                                                              : make_constant(array);
  }
  Tensor tensor(const char* keyword = "x") { return to_tensor(next(keyword)); }
  Tensors tensors(const char* keyword) {
    Tensors list;
    for (const Config& value : next(keyword).list()) list.push_back(to_tensor(value));
    return list;
  }
  Operand to_operand(const Config& value) const {
    if (!value.is_number()) return to_tensor(value);
    return std::holds_alternative<Index>(value.value()) && std::in_range<int>(value.integer())
               ? Operand(static_cast<int>(value.integer()))
               : Operand(value.real());
  }
  Operand operand(const char* keyword) { return to_operand(next(keyword)); }

  template <class T>
  T get(const char* key, T otherwise = T()) {
    settings_(key, otherwise);
    return otherwise;
  }
  template <class T>
  T need(const char* key) {
    T value{};
    settings_.required(key, value);
    return value;
  }
  std::vector<int> axes(const char* key = "axis") { return get<std::vector<int>>(key); }
  void fixed(const char* key, const Config& value) { settings_.fixed(key, value); }
  Tensor in_dtype(const Tensor& x) {
    const Config dtype = get<Config>("dtype");
    return dtype.is_null() ? x : cast_to(x, parse_dtype(dtype.text()));
  }

  // Throws on a setting or an argument that nothing asked for.
  void finish() {
    settings_.ignored("name");
    settings_.finish();
    require(!has_next(), "has too many arguments");
    if (call_.get("kwargs").is_null()) return;
    for (const auto& [keyword, value] : call_.at("kwargs").dict()) {
      require(value.is_null() || keywords_.contains(keyword), "the argument {} is not supported",
              keyword);
    }
  }

 private:
  bool has_float64_operand() const {
    return std::ranges::any_of(call_.at("args").list(), [](const Config& value) {
      return is_keras_tensor(value) && value.get("config").get("dtype") == "float64";
    });
  }

  Fields settings_;
  const Config& call_;
  const Resolve& resolve_;
  std::size_t position_ = 0;
  std::set<std::string, std::less<>> keywords_;
};

using OpRule = Tensor (*)(OpCall&);
// For the ops on images and for attention. Null if there is none of that name.
OpRule layer_op_rule(const std::string& name);

}  // namespace switchyard::detail
