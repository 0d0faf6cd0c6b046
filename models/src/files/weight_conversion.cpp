#include "files/weight_conversion.hpp"

#include <numeric>

#include "catalog/catalog.hpp"
#include "files/adapters.hpp"
#include "files/values.hpp"

namespace switchyard::detail {
namespace {

bool contains(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}

// Transposes, and then reverses the first `flipped` axes.
Array rearranged(const Array& values, const std::vector<int>& axes, int flipped = 0) {
  const Dims old_shape(values.shape());
  const Dims strides = old_shape.strides();
  Dims shape;
  for (const int axis : axes) shape.push_back(old_shape[axis]);
  Array result = Array::zeros(shape.to_shape());
  const std::span<const float> source = values.values<float>();
  const std::span<float> target = result.mutable_values<float>();
  for (Index i = 0; i < result.size(); ++i) {
    Index rest = i, offset = 0;
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      const Index position = rest % shape[axis];
      rest /= shape[axis];
      offset += (axis < flipped ? shape[axis] - 1 - position : position) * strides[axes[axis]];
    }
    target[i] = source[offset];
  }
  return result;
}

// "lstm_1_W_i_2:0" gives "lstm_1_W_i". TensorFlow adds both numbers.
std::string stem_of(const std::string& name) {
  const std::string bare = name.substr(0, name.find(':'));
  return bare.substr(0, bare.find_last_not_of("_0123456789") + 1);
}

class GroupConverter {
 public:
  GroupConverter(NamedGroup& group, Hdf5Reader& file) : group_(group), file_(file) {}

  // Keras 1 has a kernel, a recurrent kernel and a bias for each gate.
  void join_gates() {
    for (std::size_t i = 0; i < group_.names.size(); ++i) {
      if (stem_of(group_.names[i]).ends_with("_W_i")) join_gates(i, {0, 2, 1, 3});
      if (stem_of(group_.names[i]).ends_with("_W_z")) join_gates(i, {0, 1, 2});
    }
  }

  // cuDNN has two biases, and reads each gate's block of a kernel by columns.
  void convert_cudnn() {
    for (std::size_t i = 1; i + 1 < group_.names.size(); ++i) {
      if (!contains(group_.names[i], "recurrent_kernel")) continue;
      const Dims recurrent = file_.shape(path(i)), bias = file_.shape(path(i + 1));
      if (recurrent.rank() != 2 || recurrent[0] <= 0 || bias.rank() != 1) continue;
      const Index units = recurrent[0], width = recurrent[1], gates = width / units;
      if (bias[0] / 2 != width || (gates != 3 && gates != 4)) continue;
      for (const std::size_t position : {i - 1, i}) {
        const Array kernel = read(position);
        const Index rows = kernel.size() / width;
        const Array blocks = rearranged(kernel.reshape({rows, gates, units}), {1, 0, 2});
        file_.replace(
            path(position),
            rearranged(blocks.reshape({gates, units, rows}), {2, 0, 1}).reshape(kernel.shape()));
      }
      const Array biases = read(i + 1).reshape({2, width});
      file_.replace(path(i + 1), gates == 3 ? biases : sum_of_rows(biases));
    }
  }

  // Theano convolves, where the other backends correlate.
  void convert_kernels(bool is_keras1, bool is_theano) {
    std::vector<std::pair<Variable, Layer>> weights;
    for (const Place& place : group_.places) {
      for (const Variable& variable : place.variables) weights.emplace_back(variable, place.layer);
    }
    if (weights.size() != group_.names.size()) return;
    std::ranges::stable_partition(weights,
                                  [](const auto& entry) { return entry.first.trainable(); });
    for (std::size_t i = 0; i < weights.size(); ++i) {
      const auto& [variable, layer] = weights[i];
      const Dims& shape = dims_of(variable);
      if (!state_of(layer).class_name.starts_with("Conv") || shape.rank() < 3) {
        // Otherwise a kernel might stand here, and be left as it is.
        require(file_.shape(path(i)) == shape, "{}: the file has shape {}, but {} needs {}",
                path(i), file_.shape(path(i)), describe(layer), shape);
        continue;
      }
      Array kernel = is_keras1 ? keras1_kernel(read(i), shape, layer) : read(i);
      std::vector<int> axes(kernel.shape().rank());
      std::iota(axes.begin(), axes.end(), 0);
      if (is_theano) kernel = rearranged(kernel, axes, shape.rank() - 2);
      file_.replace(path(i), kernel);
    }
  }

 private:
  std::string path(std::size_t position) const {
    return group_.path + "/" + group_.names[position];
  }

  Array read(std::size_t position) const {
    const Dims shape = file_.shape(path(position));
    check_bounded(shape);
    require(shape.known() && shape.size() <= file_.bytes(), "{}: its values were never written",
            path(position));
    Array values = Array::zeros(shape.to_shape());
    file_.read(path(position), values);
    return values;
  }

  static Array sum_of_rows(const Array& two) {
    Array sum = Array::zeros({two.shape()[1]});
    const std::span<const float> values = two.values<float>();
    for (Index i = 0; i < sum.size(); ++i)
      sum.mutable_values<float>()[i] = values[i] + values[sum.size() + i];
    return sum;
  }

  // `order` says where each of today's gates stands in the file.
  void join_gates(std::size_t first, const std::vector<std::size_t>& order) {
    std::vector<std::string>& names = group_.names;
    require(first + 3 * order.size() <= names.size(), "{} lacks some of its gates", group_.path);
    for (std::size_t part = first; part < first + 3; ++part) {
      Dims shape = file_.shape(path(part));
      std::vector<float> values;
      for (const std::size_t gate : order) {
        const Array block = read(part + 3 * gate);
        require(Dims(block.shape()) == shape && shape.rank() > 0 && block.size() > 0,
                "the gates in {} differ in shape", group_.path);
        values.insert(values.end(), block.values<float>().begin(), block.values<float>().end());
      }
      const Index gates = std::ssize(order);
      const Array blocks = Array::from(values, {gates, shape.size() / shape.back(), shape.back()});
      shape.back() *= gates;
      file_.replace(path(part), rearranged(blocks, {1, 0, 2}).reshape(shape.to_shape()));
    }
    const auto start = names.begin() + static_cast<Index>(first);
    names.erase(start + 3, start + 3 * std::ssize(order));
  }

  // Filters came first with the channels, and in early versions of Conv1D, which was a Conv2D.
  static Array keras1_kernel(const Array& kernel, const Dims& wanted, const Layer& layer) {
    const Dims shape(kernel.shape());
    if (shape.rank() != 4) return kernel;
    if (wanted.rank() == 4) {
      const bool is_channels_first =
          std::ranges::count(state_of(layer).adapters, &adapters::put_channels_first) > 0;
      return is_channels_first ? rearranged(kernel, {2, 3, 1, 0}) : kernel;
    }
    if (shape == wanted.with_inserted(1, 1)) return kernel.reshape(wanted.to_shape());
    const bool is_early = shape == Dims{wanted[2], wanted[1], wanted[0], 1};
    return is_early ? rearranged(kernel, {2, 3, 1, 0}).reshape(wanted.to_shape()) : kernel;
  }

  NamedGroup& group_;
  Hdf5Reader& file_;
};

// Theano pads otherwise, wherever the padding is uneven.
void check_for_theano(const Layer& layer) {
  const std::string& kind = state_of(layer).class_name;
  if (!is_registered(layer) || (!contains(kind, "Conv") && !contains(kind, "Pooling"))) return;
  const Config settings = write_builtin(layer).at("config");
  const bool is_plain = kind == "Conv1D" || kind == "Conv2D" || kind == "Conv3D";
  require(is_plain || contains(kind, "Pooling"), "{} is not supported with weights from Theano",
          describe(layer));
  if (settings.get("padding") != "same") return;
  const auto sizes = read_as<std::vector<Index>>(settings.get("kernel_size"));
  const auto strides = read_as<std::vector<Index>>(settings.get("strides"));
  require(is_plain && std::ranges::all_of(sizes, [](Index size) { return size % 2 == 1; }) &&
              std::ranges::max(strides) == 1,
          "{}: this \"same\" padding is not supported with weights from Theano", describe(layer));
}

}  // namespace

void convert_weights(std::vector<NamedGroup>& groups, const std::string& root,
                     const std::vector<Place>& places, Hdf5Reader& file) {
  const auto attribute = [&](const char* name) {
    std::vector<std::string> texts = file.texts(root, name);
    if (texts.empty()) texts = file.texts("", name);
    return texts.empty() ? std::string() : texts[0];
  };
  const auto no_name_has = [&](const char* sign) {
    return std::ranges::none_of(groups, [&](const NamedGroup& group) {
      return std::ranges::any_of(group.names,
                                 [&](const auto& name) { return contains(name, sign); });
    });
  };
  // Keras 1 does not name its backend, nor in a file of weights its version. The names tell both.
  const std::string version = attribute("keras_version");
  const bool is_keras1 = version.empty() ? no_name_has("/") : version.starts_with("1.");
  const bool is_theano =
      is_keras1 ? !groups.empty() && no_name_has(":") : attribute("backend") == "theano";
  for (const Place& place : places) {
    if (is_theano) check_for_theano(place.layer);
  }
  for (NamedGroup& group : groups) {
    GroupConverter converter(group, file);
    if (is_keras1) converter.join_gates();
    converter.convert_cudnn();
    if (is_keras1 || is_theano) converter.convert_kernels(is_keras1, is_theano);
  }
}

}  // namespace switchyard::detail
