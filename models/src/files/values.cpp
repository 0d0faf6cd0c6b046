#include "files/values.hpp"

namespace switchyard::detail {
namespace {

void collect(const Config& values, const Dims& shape, int axis, std::vector<const Config*>& flat) {
  if (axis == shape.rank()) return flat.push_back(&values);
  require(std::ssize(values.list()) == shape[axis], "a constant is not of shape {}", shape);
  for (const Config& entry : values.list()) collect(entry, shape, axis + 1, flat);
}

DType python_dtype(const Config& number) {
  if (!number.is_number()) return boolean;
  return std::holds_alternative<Index>(number.value()) ? int32 : float32;
}

}  // namespace

Config Codec<Array>::write(const Array& value) {
  Config object;
  object["class_name"] = "__numpy__";
  object["config"]["value"] = nested_values(value);
  object["config"]["dtype"] = to_string(value.dtype());
  // Empty lists do not show the axes after them.
  if (value.size() == 0) object["shape"] = written(value.shape());
  return object;
}

Array Codec<Array>::read(const Config& config) {
  if (config.is_packed()) return config.packed();
  const Config& kind = config.get("class_name");
  require(!config.is_dict() || kind == "__numpy__" || kind == "__tensor__",
          "expected a tensor or numbers, got {}", config);
  const Config& values = config.is_dict() ? config.at("config").at("value") : config;
  Dims shape;
  for (const Config* first = &values; first->is_list(); first = first->list().data()) {
    shape.push_back(std::ssize(first->list()));
    if (first->list().empty()) break;
  }
  if (!config.get("shape").is_null()) shape = Dims(read_as<Shape>(config.at("shape")));
  std::vector<const Config*> flat;
  collect(values, shape, 0, flat);
  DType dtype = flat.empty() ? float32 : boolean;
  for (const Config* number : flat) dtype = promote(dtype, python_dtype(*number));
  if (config.is_dict()) dtype = parse_dtype(config.at("config").at("dtype").text());
  Array array = Array::zeros(shape.to_shape(), dtype);
  visit_dtype(dtype, [&]<class T>(T) {
    for (std::size_t i = 0; i < flat.size(); ++i) {
      if constexpr (std::floating_point<T>) {
        const double number = flat[i]->real();
        convert(&number, float64, &array.mutable_values<T>()[i], dtype, 1);
      } else {
        array.mutable_values<T>()[i] = read_as<T>(*flat[i]);
      }
    }
  });
  return array;
}

Config Codec<Type>::write(const Type& value) {
  Config config;
  config["dtype"] = to_string(value.dtype);
  if (value.shape.ranked()) config["shape"] = Config::List(value.shape.begin(), value.shape.end());
  if (is_rows(value.symbol)) config["symbol"] = value.symbol;
  return config;
}

Type Codec<Type>::read(const Config& config) {
  Type type{parse_dtype(config.at("dtype").text()), Dims::unranked(),
            read_as(config.get("symbol"), unknown_size)};
  require(type.symbol >= merged_rows && type.symbol < 0, "unknown size symbol {}", type.symbol);
  if (config.get("shape").is_null()) return type;
  type.shape = {};
  for (const Config& size : config.at("shape").list()) {
    require(size.integer() >= merged_rows, "a size cannot be {}", size);
    type.shape.push_back(size.integer());
  }
  check_bounded(type.shape);
  return type;
}

Config Codec<MaskLayout>::write(const MaskLayout& value) {
  Config::List flags;
  for (const int position : value.mask_positions) flags.emplace_back(position >= 0);
  return flags;
}

MaskLayout Codec<MaskLayout>::read(const Config& config) {
  MaskLayout layout;
  int next = static_cast<int>(config.list().size());
  for (const Config& flag : config.list())
    layout.mask_positions.push_back(flag.flag() ? next++ : -1);
  return layout;
}

std::size_t flat_count(const MaskLayout& layout) {
  return layout.values() +
         std::ranges::count_if(layout.mask_positions, [](int p) { return p >= 0; });
}

}  // namespace switchyard::detail
