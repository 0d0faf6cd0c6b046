#include <switchyard/layers/conv_lstm.hpp>

#include "base/spatial.hpp"
#include "graph/leaves.hpp"
#include "sequences/scanning.hpp"

namespace switchyard {
namespace detail {
namespace {

using layers::PerAxis;

constexpr int gates = 4;

class ConvLSTMImpl : public ScanningLayer {
 public:
  explicit ConvLSTMImpl(int rank, Index filters = 0, PerAxis size = 1,
                        layers::ConvLSTMOptions options = {})
      : ScanningLayer(options),
        rank_(rank),
        filters_(filters),
        size_(std::move(size)),
        options_(std::move(options)) {}

  std::string class_name() const override { return fmt::format("ConvLSTM{}D", rank_); }
  StepFlags flags() override { return StepFlags::of(options_); }

  void fields(Fields& f) override {
    f.required("filters", filters_);
    f.required("kernel_size", size_);
    f("strides", options_.strides);
    f("padding", options_.padding);
    f("dilation_rate", options_.dilation_rate);
    f.fixed("data_format", "channels_last");
    f("recurrent_activation", options_.recurrent_activation);
    f("unit_forget_bias", options_.unit_forget_bias);
    recurrence_fields(f, options_);
    flag_fields(f);
  }

  void configure() override {
    require(filters_ > 0 && std::in_range<int>(filters_), "filters cannot be {}", filters_);
    spell_out("kernel_size", size_, rank_);
    spell_out("strides", options_.strides, rank_);
    spell_out("dilation_rate", options_.dilation_rate, rank_);
    options_.padding = checked_padding(options_.padding);
    check_dropout_rates(options_);
  }

  Layer copy(std::string name, Weights /*weights*/) const override {
    layers::ConvLSTMOptions options = options_;
    options.trainable = state().trainable;
    options.name = std::move(name);
    return Layer(configured<ConvLSTMImpl>(rank_, filters_, size_, std::move(options)));
  }

  void build(const std::vector<Shape>& shapes) override {
    require(!shapes.empty(), "takes a sequence as its first input");
    check_input(Dims(shapes[0]));
    const auto shape_for = [&](Index channels) {
      return Dims(Shape(size_.list)).followed_by({channels, gates * filters_}).to_shape();
    };
    weights_ =
        add_recurrent_weights(add_weight_holder(state()), options_, shape_for(shapes[0][-1]),
                              shape_for(filters_), {gates * filters_}, options_.unit_forget_bias);
    ScanningLayer::build(shapes);
  }

 protected:
  std::vector<Dims> state_shapes(const Dims& x) const override {
    check_input(x);
    const Dims frame = dims_of(from_input(make_placeholder({float32, x.without(1)}), {}));
    return {2, frame.slice(1, rank_ + 1).followed_by({filters_})};
  }

  Tensors run(const Tensor& x, const Tensor& mask, const Tensors& given) override {
    const Tensor steps = cast_to(x, float32);
    const Tensors states{cast_to(given[0], float32), cast_to(given[1], float32)};
    const auto with = [&](double input_rate, double state_rate) {
      const Tensors input_factors = dropout_factors(x, dims_of(x).slice(2, x.rank()), input_rate);
      const Tensors state_factors = dropout_factors(x, dims_of(states[0]).without(0), state_rate);
      const auto step = [&](const Tensor& frame, const Tensors& now) {
        return next_states(from_input(frame, input_factors) + from_state(now[0], state_factors),
                           now[1]);
      };
      return scan(step, states[0], steps, mask, states);
    };
    if (options_.dropout == 0 && options_.recurrent_dropout == 0) return with(0, 0);
    return ops::multi::cond(
        ops::training(), [&] { return with(options_.dropout, options_.recurrent_dropout); },
        [&] { return with(0, 0); });
  }

 private:
  void check_input(const Dims& x) const {
    require(x.rank() == rank_ + 3 && x.slice(2, x.rank()).known(),
            "needs rows, steps, {} fixed spatial axes and channels, got shape {}", rank_, x);
  }

  // One draw for each gate, which serves all steps.
  Tensors dropout_factors(const Tensor& x, const Dims& row, double rate) const {
    ops::Extents shape{dim(x, 0)};
    shape.insert(shape.end(), row.begin(), row.end());
    Tensors factors;
    for (int gate = 0; gate < gates && rate > 0; ++gate)
      factors.push_back(ops::dropout(ops::ones(shape), rate, options_.seed));
    return factors;
  }

  static Tensor for_gates(const Tensor& x, const Tensor& kernel, const Tensors& factors,
                          const std::function<Tensor(const Tensor&, const Tensor&)>& conv) {
    if (factors.empty()) return conv(x, kernel);
    Tensors parts = ops::split(kernel, gates, -1);
    for (int gate = 0; gate < gates; ++gate) parts[gate] = conv(x * factors[gate], parts[gate]);
    return ops::concatenate(parts, -1);
  }

  Tensor from_input(const Tensor& frame, const Tensors& factors) const {
    check_size(frame, -1, dims_of(weights_.kernel)[rank_]);
    const Tensor y =
        for_gates(frame, weights_.kernel, factors, [&](const Tensor& x, const Tensor& k) {
          return ops::conv(x, k, options_.strides, options_.padding, options_.dilation_rate);
        });
    return weights_.bias.defined() ? y + weights_.bias : y;
  }

  Tensor from_state(const Tensor& state, const Tensors& factors) const {
    return for_gates(state, weights_.recurrent_kernel, factors,
                     [](const Tensor& x, const Tensor& k) { return ops::conv(x, k, 1, "same"); });
  }

  Tensors next_states(const Tensor& sums, const Tensor& memory) const {
    const Tensors z = ops::split(sums, gates, -1);
    const ActivationFunction& gate = options_.recurrent_activation;
    const Tensor c = gate(z[1]) * memory + gate(z[0]) * options_.activation(z[2]);
    const Tensor h = gate(z[3]) * options_.activation(c);
    return {h, h, c};
  }

  int rank_;
  Index filters_;
  PerAxis size_;
  layers::ConvLSTMOptions options_;
  RecurrentWeights weights_;
};

}  // namespace

LayerList conv_lstm_layers() { return {blank<ConvLSTMImpl, 1>, blank<ConvLSTMImpl, 2>}; }

}  // namespace detail

using namespace detail;

layers::ConvLSTM1D::ConvLSTM1D(std::int64_t filters, PerAxis kernel_size, ConvLSTMOptions options)
    : Layer(configured<ConvLSTMImpl>(1, filters, std::move(kernel_size), std::move(options))) {}

layers::ConvLSTM2D::ConvLSTM2D(std::int64_t filters, PerAxis kernel_size, ConvLSTMOptions options)
    : Layer(configured<ConvLSTMImpl>(2, filters, std::move(kernel_size), std::move(options))) {}

}  // namespace switchyard
