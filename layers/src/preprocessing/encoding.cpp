#include "preprocessing/encoding.hpp"

#include <cmath>
#include <switchyard/layers/categories.hpp>
#include <switchyard/ops.hpp>

#include "base/families.hpp"
#include "ops/bins.hpp"
#include "ops/promotion.hpp"
#include "ops/refusal.hpp"
#include "preprocessing/adaptable.hpp"

namespace switchyard {
namespace detail {

void EncodingLayer::fields(Fields& f) {
  f("output_mode", mode_);
  f.ignored("sparse");  // The values are the same.
}

void EncodingLayer::check_mode(const std::vector<std::string>& choices) {
  if (mode_ == "binary") mode_ = "multi_hot";
  if (mode_ == "tf-idf") mode_ = "tf_idf";
  (void)position_among("output_mode", mode_, choices);
}

void EncodingLayer::claim_room(Index elements) const {
  if (const auto source = state().weight_source.lock())
    (*source)({.shape = {elements}, .dtype = uint8, .name = "table"});
}

Variable EncodingLayer::add_table(Index size, DType dtype) {
  return state().tables.emplace_back(Array::zeros({size}, dtype),
                                     VariableOptions{false, state().name + "/table"});
}

Tensor EncodingLayer::encoded(const Tensor& ids, Index count) const {
  if (mode_ == "int") return ids;
  if (mode_ == "one_hot")
    return ops::one_hot(ids.rank() > 1 && dims_of(ids).back() == 1 ? ops::squeeze(ids, -1) : ids,
                        count);
  require(ids.rank() == 2, "\"{}\" needs a list of ids for each row, got shape {}", mode_,
          dims_of(ids));
  const Tensor counts = bin_counts(cast_to(ids, int64), count);
  return mode_ == "multi_hot" ? ops::minimum(counts, 1) : counts;
}

namespace {

class CategoryEncodingImpl : public EncodingLayer {
 public:
  explicit CategoryEncodingImpl(Index count = 0, layers::CategoryEncodingOptions options = {})
      : EncodingLayer(std::move(options.name), std::move(options.output_mode)), count_(count) {}

  std::string class_name() const override { return "CategoryEncoding"; }

  void fields(Fields& f) override {
    EncodingLayer::fields(f);
    f.required("num_tokens", count_);
  }

  void configure() override {
    check_mode({"one_hot", "multi_hot", "count"});
    require(count_ > 0, "num_tokens must be positive, got {}", count_);
  }

  Tensor forward(const Tensor& x) override { return encoded(cast_to(x, int64), count_); }

 private:
  Index count_;
};

class DiscretizationImpl : public EncodingLayer, public Adaptable {
 public:
  explicit DiscretizationImpl(layers::DiscretizationOptions options = {})
      : EncodingLayer(std::move(options.name), std::move(options.output_mode)),
        boundaries_(std::move(options.bin_boundaries)),
        wanted_bins_(options.num_bins) {}

  std::string class_name() const override { return "Discretization"; }

  void fields(Fields& f) override {
    EncodingLayer::fields(f);
    f("bin_boundaries", boundaries_);
    f("num_bins", wanted_bins_);
    f.ignored("epsilon");  // Our quantiles are exact.
  }

  void configure() override {
    check_mode({"int", "one_hot", "multi_hot", "count"});
    require(boundaries_ || wanted_bins_, "needs bin_boundaries or num_bins");
    require(wanted_bins_.value_or(1) > 0, "num_bins must be positive");
    const std::vector<double> given = boundaries();
    require(std::ranges::none_of(given, [](double x) { return std::isnan(x); }) &&
                std::ranges::is_sorted(given),
            "bin_boundaries must be in ascending order");
  }

  void build(const std::vector<Shape>& /*shapes*/) override {
    const Index count = boundaries_ ? std::ssize(*boundaries_) : *wanted_bins_ - 1;
    if (!boundaries_) claim_room(count);
    table_ = add_table(count, float32);
    table_.assign(Array::from(boundaries_.value_or(std::vector<double>(count, NAN)), {count}));
  }

  Tensor forward(const Tensor& x) override {
    const Tensor bins = bin_of(ops::stop_gradient(cast_to(x, float32)), table_);
    return encoded(
        refused_if(ops::any(ops::isnan(table_)), bins, "has no boundaries yet: call adapt"),
        dims_of(table_)[0] + 1);
  }

  bool follows_its_input() const override { return wanted_bins_.has_value(); }
  bool was_never_adapted() const override { return !boundaries_; }

  void adapt(const DataInParts& data) override {
    require(wanted_bins_.has_value(), "cannot adapt without num_bins");
    std::vector<float> values;
    data([&](const Array& part) {
      const Array reals = part.astype(float32);
      values.insert(values.end(), reals.values<float>().begin(), reals.values<float>().end());
    });
    require(!values.empty(), "cannot adapt to no values");
    require(std::ranges::all_of(values, [](float x) { return std::isfinite(x); }),
            "cannot adapt to values that are not finite");
    std::ranges::sort(values);
    std::vector<double> found;
    for (Index bin = 1; bin < *wanted_bins_; ++bin) {
      const double share =
          static_cast<double>(bin * std::ssize(values)) / static_cast<double>(*wanted_bins_);
      const double position = std::max(share - 1, 0.0);
      const auto below = static_cast<std::size_t>(position);
      found.push_back(static_cast<float>(std::lerp(
          values[below], values[std::min(below + 1, values.size() - 1)], std::fmod(position, 1))));
    }
    if (table_.defined()) table_.assign(Array::from(found, {found.size()}));
    boundaries_ = std::move(found);
  }

  std::vector<double> boundaries() const { return boundaries_.value_or(std::vector<double>()); }

 private:
  std::optional<std::vector<double>> boundaries_;
  std::optional<Index> wanted_bins_;
  Variable table_;  // NaN until it is adapted.
};

}  // namespace

LayerList encoding_layers() { return {blank<CategoryEncodingImpl>, blank<DiscretizationImpl>}; }

}  // namespace detail

using namespace detail;

layers::CategoryEncoding::CategoryEncoding(std::int64_t num_tokens, CategoryEncodingOptions options)
    : Layer(configured<CategoryEncodingImpl>(num_tokens, std::move(options))) {}

layers::Discretization::Discretization(DiscretizationOptions options)
    : Layer(configured<DiscretizationImpl>(std::move(options))) {}

void layers::Discretization::adapt(const Array& data) const {
  in_context(describe(*this),
             [&] { layer_as<DiscretizationImpl>(*this)->adapt(in_one_part(data)); });
}

std::vector<double> layers::Discretization::bin_boundaries() const {
  return layer_as<DiscretizationImpl>(*this)->boundaries();
}

}  // namespace switchyard
