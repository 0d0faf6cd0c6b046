#include <cmath>
#include <switchyard/constraints.hpp>

#include "config/fields.hpp"
#include "weights/projection.hpp"

namespace switchyard {
namespace detail {
namespace {

using NormBounds = constraints::MinMaxNormOptions;

void axis_field(Fields& f, NormBounds& b) {
  if (f.is_reading() || b.axis.size() != 1) return f("axis", b.axis);
  f("axis", b.axis[0]);
}

// Every norm constraint is a MinMaxNorm with some of its bounds fixed.
struct ConstraintKind {
  const char* name;
  double min_value, max_value;
  void (*fields)(Fields&, NormBounds&);

  NormBounds defaults() const { return {min_value, max_value}; }
};

constexpr std::array constraint_kinds{
    ConstraintKind{"NonNeg", 0, 0, [](Fields&, NormBounds&) {}},
    ConstraintKind{"UnitNorm", 1, 1, axis_field},
    ConstraintKind{"MaxNorm", 0, 2,
                   [](Fields& f, NormBounds& b) {
                     f("max_value", b.max_value);
                     axis_field(f, b);
                   }},
    ConstraintKind{"MinMaxNorm", 0, 1, [](Fields& f, NormBounds& b) {
                     f("min_value", b.min_value);
                     f("max_value", b.max_value);
                     f("rate", b.rate);
                     axis_field(f, b);
                   }}};

Config constraint_config(std::string_view name, const Config& given) {
  const ConstraintKind& kind = find_by_name(constraint_kinds, "constraint", name);
  const NormBounds bounds = read_fields(given, kind.fields, kind.defaults());
  require(bounds.min_value <= bounds.max_value, "{}: the bounds {} and {} are out of order", name,
          bounds.min_value, bounds.max_value);
  return keras_object("keras.constraints", kind.name, write_fields(bounds, kind.fields));
}

Constraint make_constraint(const char* name, const NormBounds& bounds) {
  const Config config =
      write_fields(bounds, find_by_name(constraint_kinds, "constraint", name).fields);
  return Codec<Constraint>::read(keras_object("keras.constraints", name, config));
}

bool spans_rows(const NormBounds& bounds, const Dims& shape) {
  return bounds.axis.empty() ||
         std::ranges::any_of(bounds.axis, [&](int axis) { return shape.axis(axis) == 0; });
}

// Projects each block of the given shape by itself.
class NormProjection {
 public:
  NormProjection(NormBounds bounds, const Dims& shape)
      : bounds_(std::move(bounds)), group_of_(shape.size()) {
    Dims groups = bounds_.axis.empty() ? Dims::filled(shape.rank(), 1) : shape;
    for (const int axis : bounds_.axis) groups[shape.axis(axis)] = 1;
    factors_.resize(groups.size());
    const Dims strides = broadcast_strides(groups, shape);
    for (Index i = 0; i < shape.size(); ++i) {
      Index rest = i;
      for (int axis = shape.rank() - 1; axis >= 0; rest /= shape[axis--])
        group_of_[i] += rest % shape[axis] * strides[axis];
    }
  }

  void operator()(Array& weight) {
    visit_real(weight.dtype(), [&]<class T>(T) {
      const std::span<T> values = weight.mutable_values<T>();
      for (std::size_t first = 0; first < values.size(); first += group_of_.size())
        project(values.subspan(first, group_of_.size()));
    });
  }

 private:
  template <class T>
  void project(std::span<T> values) {
    std::ranges::fill(factors_, 0);
    for (std::size_t i = 0; i < values.size(); ++i)
      factors_[group_of_[i]] += static_cast<double>(values[i]) * values[i];
    for (double& factor : factors_) {
      const double norm = std::sqrt(factor);
      const double clipped = std::clamp(norm, bounds_.min_value, bounds_.max_value);
      factor = (bounds_.rate * clipped + (1 - bounds_.rate) * norm) / (norm + 1e-7);
    }
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = static_cast<T>(values[i] * factors_[group_of_[i]]);
  }

  NormBounds bounds_;
  std::vector<Index> group_of_;
  std::vector<double> factors_;
};

void zero_negatives(Array& weight) {
  visit_real(weight.dtype(), [&]<class T>(T) {
    for (T& value : weight.mutable_values<T>()) value = value < 0 ? 0 : value;
  });
}

struct Projection {
  Constraint constraint;
  std::function<void(Array&)> project;
  bool takes_rows_apart;

  void operator()(Array& weight) const { project(weight); }
};

}  // namespace

Config Codec<Constraint>::write(const Constraint& value) {
  return value.config_ ? *value.config_ : Config();
}

Constraint Codec<Constraint>::read(const Config& config) {
  if (config.is_text()) return config.text();
  Constraint result;
  if (!config.is_null())
    result.config_ =
        std::make_shared<Config>(constraint_config(keras_class_name(config), config.get("config")));
  return result;
}

std::function<void(Array&)> projection_for(const Constraint& constraint, const Shape& shape) {
  const Config config = Codec<Constraint>::write(constraint);
  if (config.is_null()) return {};
  const ConstraintKind& kind =
      find_by_name(constraint_kinds, "constraint", config.at("class_name").text());
  if (&kind == &constraint_kinds.front()) return Projection{constraint, zero_negatives, true};
  const NormBounds bounds = read_fields(config.at("config"), kind.fields, kind.defaults());
  Dims block(shape);
  const bool takes_rows_apart = !spans_rows(bounds, block);
  if (takes_rows_apart) block[0] = 1;
  return Projection{constraint, NormProjection(bounds, block), takes_rows_apart};
}

Constraint constraint_of(const std::function<void(Array&)>& projection) {
  const auto* made = projection.target<Projection>();
  return made != nullptr ? made->constraint : Constraint();
}

bool projects_rows_apart(const std::function<void(Array&)>& projection) {
  const auto* made = projection.target<Projection>();
  return made == nullptr || made->takes_rows_apart;
}

}  // namespace detail

using namespace detail;

Constraint::Constraint(const std::string& name)
    : config_(std::make_shared<Config>(constraint_config(name, {}))) {}

Constraint constraints::NonNeg() { return "non_neg"; }
Constraint constraints::MaxNorm(const MaxNormOptions& options) {
  return make_constraint("MaxNorm", {.max_value = options.max_value, .axis = options.axis});
}
Constraint constraints::MinMaxNorm(const MinMaxNormOptions& options) {
  return make_constraint("MinMaxNorm", options);
}
Constraint constraints::UnitNorm(const UnitNormOptions& options) {
  return make_constraint("UnitNorm", {.axis = options.axis});
}

}  // namespace switchyard
