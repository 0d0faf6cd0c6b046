#include "files/constants.hpp"

#include <unordered_map>

#include "files/values.hpp"

namespace switchyard::detail {
namespace {

// What stays in the JSON text for the sake of Keras: an op's operand, and all arrays together.
// The latter is half of the values that the default max_config_bytes allows.
constexpr Index most_values_in_operand = Index{1} << 16;
constexpr Index most_values_in_all = Index{1} << 21;

// Keras refuses this class by name.
constexpr const char* reference_class = "StoredConstant";

std::string path_of(std::size_t number) { return fmt::format("switchyard/constants/{}", number); }

// Parents first. `visit` may replace what it is given.
void visit_values(Config& value, const std::function<void(Config&)>& visit) {
  visit(value);
  if (value.is_list()) {
    for (Config& entry : value.list()) visit_values(entry, visit);
  } else if (value.is_dict()) {
    for (auto& [key, entry] : value.dict()) visit_values(entry, visit);
  }
}

// Null unless `value` is an operand with packed values. A layer's setting has them bare.
const Array* packed_operand(const Config& value) {
  const Config& values = value.get("config").get("value");
  return value.get("class_name") == "__numpy__" && values.is_packed() ? &values.packed() : nullptr;
}

// The numbers, and the lists around them.
Index json_values(const Array& array) {
  const Dims shape(array.shape());
  Index count = 0;
  for (int axes = 0; axes <= shape.rank(); ++axes) count += shape.product(0, axes);
  return count;
}

bool suits_keras(Config& config) {
  bool suits = true;
  Index values = 0;
  visit_values(config, [&](const Config& value) {
    const Config& module = value.get("module");
    const Array* operand = packed_operand(value);
    if ((module.is_text() && module.text().starts_with("switchyard")) ||
        (operand != nullptr && operand->size() > most_values_in_operand))
      suits = false;
    if (value.is_packed()) values += json_values(value.packed());
  });
  return suits && values <= most_values_in_all;
}

struct SameBytes {
  std::size_t operator()(const Array& array) const {
    return std::hash<std::string_view>()(std::string_view(static_cast<const char*>(array.data()),
                                                          array.size() * bytes_of(array.dtype())));
  }
  bool operator()(const Array& a, const Array& b) const { return have_equal_bytes(a, b); }
};

}  // namespace

std::vector<Array> extract_constants(Config& config) {
  std::vector<Array> constants;
  if (suits_keras(config)) return constants;
  std::unordered_map<Array, std::size_t, SameBytes, SameBytes> numbers;
  visit_values(config, [&](Config& value) {
    const Array* array = value.is_packed() ? &value.packed() : packed_operand(value);
    if (array == nullptr) return;
    const auto [entry, is_new] = numbers.emplace(*array, constants.size());
    if (is_new) constants.push_back(*array);
    value = keras_object("switchyard", reference_class, Config::Dict{{"number", entry->second}});
  });
  return constants;
}

void insert_constants(Config& config, const std::vector<Array>& constants) {
  visit_values(config, [&](Config& value) {
    const Config& number = value.get("config").get("number");
    if (number.is_null() || value.get("class_name") != reference_class) return;
    const auto position = read_as<std::size_t>(number);
    require(position < constants.size(), "there is no constant {}", position);
    value = Config(std::make_shared<const Array>(constants[position]));
  });
}

Config write_constants(const std::vector<Array>& constants, Hdf5Writer& file) {
  Config::List types;
  for (const Array& constant : constants) {
    file.write(path_of(types.size()), constant);
    types.push_back(written(Type{constant.dtype(), Dims(constant.shape())}));
  }
  return types;
}

std::vector<Array> read_constants(const Config& types, const Hdf5Reader& file) {
  std::vector<Array> constants;
  Index bytes_left = file.bytes();
  for (const Type& type : read_as<std::vector<Type>>(types)) {
    const std::size_t number = constants.size();
    require(type.shape.known() && type.shape.rank() > 0 && type.shape.size() > 0,
            "constant {} cannot have shape {}", number, type.shape);
    require(type.shape.size() <= bytes_left / bytes_of(type.dtype),
            "constant {} has shape {}, but the file has only {} bytes of weights", number,
            type.shape, file.bytes());
    bytes_left -= type.shape.size() * bytes_of(type.dtype);
    constants.push_back(Array::zeros(type.shape.to_shape(), type.dtype));
    file.read(path_of(number), constants.back());
  }
  return constants;
}

}  // namespace switchyard::detail
