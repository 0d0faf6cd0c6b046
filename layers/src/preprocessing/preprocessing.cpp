#include <switchyard/input.hpp>
#include <switchyard/layers/preprocessing.hpp>

#include "base/families.hpp"
#include "base/shapes.hpp"
#include "graph/leaves.hpp"
#include "kernels/strided.hpp"
#include "preprocessing/adaptable.hpp"

namespace switchyard {
namespace detail {
namespace {

// An array among the settings, which Keras writes as nested lists.
struct Numbers {
  Numbers(const Array& values)
      : array(values.astype(values.dtype() == float32 ? float32 : float64)) {}
  Tensor as(DType dtype) const { return make_constant(array.astype(dtype)); }
  void broadcast_to(const Dims& shape) {
    require(shape.size() <= std::max(array.size(), Index{1} << 24), "shape {} is too large", shape);
    Array whole = Array::zeros(shape.to_shape(), array.dtype());
    copy_strided({shape, array.data(), broadcast_strides(Dims(array.shape()), shape),
                  whole.mutable_data(), shape.strides(), bytes_of(array.dtype())},
                 false);
    array = std::move(whole);
  }

  Array array;
};

// Keras wraps tuples and NumPy arrays in an object.
const Config* unwrapped(const Config* config) {
  return config->is_dict() ? &config->at("config").at("value") : config;
}

void read_numbers(const Config& config, const Dims& shape, std::vector<double>& values) {
  if (shape.rank() == 0) return values.push_back(unwrapped(&config)->real());
  const Config::List& entries = unwrapped(&config)->list();
  require(std::ssize(entries) == shape[0], "the lists differ in length");
  for (const Config& entry : entries) read_numbers(entry, shape.without(0), values);
}

}  // namespace

template <>
struct Codec<Numbers> {
  static Config write(const Numbers& numbers) { return nested_values(numbers.array); }
  static Numbers read(const Config& config) {
    if (config.is_packed()) return config.packed();
    Dims shape;
    for (const Config* at = unwrapped(&config); at->is_list(); at = unwrapped(&at->at(0)))
      shape.push_back(std::ssize(at->list()));
    std::vector<double> values;
    read_numbers(config, shape, values);
    return Array::from(values, shape.to_shape());
  }
};

namespace {

class NormalizationImpl : public BuiltinLayer, public Adaptable {
 public:
  explicit NormalizationImpl(const layers::NormalizationOptions& options = {})
      : BuiltinLayer(options),
        axes_(options.axis.list),
        given_mean_(options.mean),
        given_variance_(options.variance),
        invert_(options.invert) {}

  std::string class_name() const override { return "Normalization"; }
  bool keeps_mask() const override { return true; }

  void fields(Fields& f) override {
    f("axis", axes_);
    f("mean", given_mean_);
    f("variance", given_variance_);
    f("invert", invert_);
  }

  void configure() override {
    require(given_mean_.has_value() == given_variance_.has_value(),
            "mean and variance must be given together");
    if (!given_mean_) return;
    // Keras wants one shape for both.
    const Dims shape =
        broadcast(Dims(given_mean_->array.shape()), Dims(given_variance_->array.shape()));
    given_mean_->broadcast_to(shape);
    given_variance_->broadcast_to(shape);
  }

  void build(const std::vector<Shape>& shapes) override {
    sizes_ = {};
    for (const int axis : sorted_axes(Dims(only_shape(shapes)), axes_))
      sizes_.push_back(fixed_size(shapes[0], axis));
    if (given_mean_) return;
    mean_ =
        add_weight({.shape = sizes_, .initializer = "zeros", .trainable = false, .name = "mean"});
    variance_ = add_weight(
        {.shape = sizes_, .initializer = "ones", .trainable = false, .name = "variance"});
    // Keras's files have this weight, though nothing reads it.
    add_weight({.initializer = "zeros", .dtype = int64, .trainable = false, .name = "count"});
  }

  Tensor forward(const Tensor& input) override {
    const Tensor x = as_real(input);
    const std::vector<int> axes = kept_axes(Dims(x.shape()));
    const auto statistic = [&](const std::optional<Numbers>& given, const Tensor& adapted) {
      const Tensor values =
          given ? ops::broadcast_to(given->as(x.dtype()), {sizes_.begin(), sizes_.end()}) : adapted;
      return along_axes(values, x, axes);
    };
    const Tensor mean = statistic(given_mean_, mean_);
    const Tensor deviation = ops::maximum(ops::sqrt(statistic(given_variance_, variance_)), 1e-7);
    return invert_ ? x * deviation + mean : (x - mean) / deviation;
  }

  // An inverse stands for the targets, and not for its input.
  bool follows_its_input() const override { return !given_mean_ && !invert_; }
  bool runs_unadapted() const override { return true; }
  bool was_never_adapted() const override {
    const auto is_all = [](const Variable& weight, double wanted) {
      const Array values = weight_of(weight).value.astype(float64);
      return std::ranges::count(values.values<double>(), wanted) == values.size();
    };
    return mean_.defined() && is_all(mean_, 0) && is_all(variance_, 1);
  }

  void adapt(const DataInParts& data) override {
    require(!given_mean_, "cannot adapt, since mean and variance were given");
    const auto average = [&](const auto& term) {
      std::vector<double> sums(sizes_.size());
      Index count = 0;
      data([&](const Array& part) {
        visit_slots(part, [&](double x, Index slot) { sums[slot] += term(x, slot); });
        count += part.size() / std::max<Index>(sizes_.size(), 1);
      });
      require(count > 0, "cannot adapt to no values");
      for (double& sum : sums) sum /= static_cast<double>(count);
      return sums;
    };
    const std::vector<double> means = average([](double x, Index /*slot*/) { return x; });
    const std::vector<double> variances =
        average([&](double x, Index slot) { return (x - means[slot]) * (x - means[slot]); });
    mean_.assign(Array::from(means, sizes_));
    variance_.assign(Array::from(variances, sizes_));
  }

 private:
  // Gives each value with its place in the mean and the variance.
  template <class Visit>
  void visit_slots(const Array& data, const Visit& visit) const {
    const Dims shape(data.shape());
    Dims kept = Dims::filled(shape.rank(), 1);
    for (const int axis : kept_axes(shape)) kept[axis] = shape[axis];
    const Dims strides = broadcast_strides(kept, shape);
    Dims place = Dims::filled(shape.rank(), 0);
    for (Index i = 0, slot = 0; i < data.size(); ++i) {
      visit(element_at(data.data(), data.dtype(), i), slot);
      for (int axis = shape.rank() - 1; axis >= 0; --axis) {
        slot += strides[axis];
        if (++place[axis] < shape[axis]) break;
        slot -= std::exchange(place[axis], 0) * strides[axis];
      }
    }
  }

  std::vector<int> kept_axes(const Dims& shape) const {
    std::vector<int> axes = sorted_axes(shape, axes_);
    for (int i = 0; i < sizes_.rank(); ++i) {
      require(compatible(shape[axes[i]], sizes_[i]),
              "was built for size {} on axis {}, but this input has shape {}", Index{sizes_[i]},
              axes[i], shape);
    }
    return axes;
  }

  std::vector<int> axes_;
  std::optional<Numbers> given_mean_, given_variance_;
  bool invert_;
  Shape sizes_;
  Variable mean_, variance_;
};

class RescalingImpl : public BuiltinLayer {
 public:
  explicit RescalingImpl(const Array& scale = 1.0, const layers::RescalingOptions& options = {})
      : BuiltinLayer(options), scale_(scale), offset_(options.offset) {}

  std::string class_name() const override { return "Rescaling"; }
  bool keeps_mask() const override { return true; }

  void fields(Fields& f) override {
    f.required("scale", scale_);
    f("offset", offset_);
  }

  Tensor forward(const Tensor& input) override {
    const Tensor x = as_real(input);
    const Tensor scaled = x * scale_.as(x.dtype());
    const bool shifts = offset_.array.shape().rank() > 0 || offset_.array.item<double>() != 0;
    return shifts ? scaled + offset_.as(x.dtype()) : scaled;
  }

 private:
  Numbers scale_, offset_;
};

}  // namespace

LayerList preprocessing_layers() { return {blank<NormalizationImpl>, blank<RescalingImpl>}; }

}  // namespace detail

using namespace detail;

layers::Normalization::Normalization(NormalizationOptions options)
    : Layer(configured<NormalizationImpl>(options)) {}

void layers::Normalization::adapt(const Array& data) const {
  if (!state_of(*this).built) (void)(*this)(Input({.batch_shape = data.shape()}));
  in_context(describe(*this),
             [&] { layer_as<NormalizationImpl>(*this)->adapt(in_one_part(data)); });
}

layers::Rescaling::Rescaling(const Array& scale, RescalingOptions options)
    : Layer(configured<RescalingImpl>(scale, options)) {}

}  // namespace switchyard
