#include "framework/random_graphs/generators.hpp"

#include <switchyard/layers.hpp>

namespace switchyard::tests::random_graphs {
namespace {

using namespace ops;

class AddLoss : public LayerImpl {
 public:
  Tensors call(const Tensors& in) override {
    add_loss(in[1]);
    return {in[0] * 1};
  }
};

// A bias of zeros would put masked and dropped values right on a kink.
Initializer some_bias() { return initializers::RandomNormal({.stddev = 0.3}); }

Tensor gated(const Operands& o, const Tensor& condition) {
  return where(condition, o.a, o.b * 0.5);
}
Tensor scaled(const Operands& o, const Tensor& factor) {
  return o.a * cos(cast(factor, o.parts.dtype));
}
Tensor positive(const Tensor& x) { return tanh(x) + 1.5; }
Tensor as_column(const Tensor& x) { return expand_dims(x, 1); }
Tensor image(const Operands& o, const Tensor& x) {
  return reshape(x, {-1, 2, 2, o.parts.channels});
}
// For a result with fewer steps.
Tensor added_to_steps(const Operands& o, const Tensor& x) {
  return o.flat(o.sequence(o.b) * 0.5 + reshape(x, {-1, 1, o.parts.channels}));
}
// (rows, steps), in [0, steps).
Tensor positions(const Operands& o) {
  return cast(abs(take(o.sequence(o.data), 0, 2)) * 8, int32) % steps;
}

Tensor product(const Operands& o) { return matmul(o.a, o.matrix(o.parts.width)) + o.vector(); }

std::vector<Generator> elementwise_generators() {
  return {
      {"add", [](const Operands& o) { return (o.a + o.b) * 0.7; }, 0, 4},
      {"multiply", [](const Operands& o) { return o.a * sin(o.b); }, 0, 4},
      {"bias", [](const Operands& o) { return o.a - o.vector() * 0.5; }, 0, 3},
      {"divide", [](const Operands& o) { return -o.a / positive(o.b); }},
      {"power", [](const Operands& o) { return power(positive(o.a), tanh(o.b)) - 1; }},
      {"roots", [](const Operands& o) { return sqrt(positive(o.a)) - rsqrt(square(o.b) + 1); }},
      {"exponentials",
       [](const Operands& o) { return exp(tanh(o.a)) * 0.5 - expm1(sin(o.b)) * 0.5; }},
      {"logarithms",
       [](const Operands& o) { return log(positive(o.a)) - log1p(square(o.b)) * 0.5; }},
      {"angles", [](const Operands& o) { return tan(sin(o.a) * 0.7) + arctan(o.b) * 0.5; }},
      {"hyperbolas",
       [](const Operands& o) { return sinh(tanh(o.a)) * reciprocal(cosh(sin(o.b))); }},
      {"smooth activations",
       [](const Operands& o) { return gelu(o.a) + softplus(o.b) * 0.5 - sigmoid(o.a); }},
      {"kinked activations",
       [](const Operands& o) { return leaky_relu(o.a + o.vector()) - abs(o.b + 0.3) * 0.5; },
       has_kink},
      {"clip", [](const Operands& o) { return minimum(maximum(o.a, o.vector() - 1), o.b + 1.1); },
       has_kink},
      {"rounding",
       [](const Operands& o) {
         return scaled(o, floor(o.data) + ceil(o.data * 2) + round(o.data) * sign(o.data));
       }},
      {"remainders",
       [](const Operands& o) { return scaled(o, floor_divide(o.data, 0.75) + mod(o.data, 0.5)); }},
      {"comparisons",
       [](const Operands& o) {
         return gated(o,
                      logical_xor((o.data < -1) | (o.data >= 0.5), (o.data > 0) & (o.data <= 1)));
       }},
      {"equality",
       [](const Operands& o) { return gated(o, (floor(o.data) == 0) | !(ceil(o.data) != -1)); }},
      {"finiteness",
       [](const Operands& o) { return gated(o, isfinite(o.a) & !isnan(o.b) & (o.data > 0)); }},
      {"stop_gradient", [](const Operands& o) { return o.a * cos(stop_gradient(o.b)); },
       hides_gradient},
  };
}

std::vector<Generator> array_generators() {
  return {
      {"tanh product", [](const Operands& o) { return tanh(product(o)); }, 0, 8},
      {"relu product", [](const Operands& o) { return relu(product(o)); }, has_kink, 3},
      {"sigmoid product", [](const Operands& o) { return sigmoid(product(o)) * 2 - 1; }, 0, 2},
      {"einsum",
       [](const Operands& o) {
         return o.flat(einsum("rsc,dc->rsd", {o.sequence(o.a), o.matrix(o.parts.channels)}));
       }},
      {"batched product",
       [](const Operands& o) {
         const Tensor x = tanh(o.sequence(o.a));
         return o.flat(matmul(matmul(x, transpose(o.sequence(o.b), {0, 2, 1})), x)) /
                (2 * o.parts.channels);
       }},
      {"sum and mean",
       [](const Operands& o) {
         return o.a - mean(o.b, 1, true) + as_column(sum(sin(o.a), 1)) / o.parts.width;
       }},
      {"prod",
       [](const Operands& o) {
         return added_to_steps(o, prod(tanh(o.sequence(o.a)) * 0.3 + 1, 1));
       }},
      {"max and min",
       [](const Operands& o) {
         return added_to_steps(
             o,
             (max(o.sequence(o.a + o.vector()), 1) + min(o.sequence(o.a - o.vector()), 1)) * 0.5);
       },
       has_kink},
      {"any and all",
       [](const Operands& o) {
         return gated(o, any(o.data > 1.5, 1, true) | all(o.data > -1, 1, true));
       }},
      {"argmax and argmin",
       [](const Operands& o) {
         return scaled(o, as_column(argmax(o.data, 1) - argmin(o.data, 1)));
       }},
      {"top_k",
       [](const Operands& o) {
         return o.a * 0.5 + mean(take_along_axis(o.b, top_k(o.data, 3).indices, 1), 1, true);
       }},
      {"cumsum", [](const Operands& o) { return o.flat(cumsum(o.sequence(o.a), 1)) / steps; }},
      {"argsort", [](const Operands& o) { return take_along_axis(o.a, argsort(o.data), 1); }},
      {"segment_sum",
       [](const Operands& o) {
         const Tensor columns = transpose(o.a);
         const Tensor pairs = floor_divide(arange(o.parts.width), 2);
         return transpose(segment_sum(columns, pairs, o.parts.width)) * 0.7;
       },
       mixes_rows},
      {"dot_product_attention",
       [](const Operands& o) {
         const Tensor a = expand_dims(o.sequence(o.a), 2), b = expand_dims(o.sequence(o.b), 2);
         return o.flat(dot_product_attention(a, b, a, {.is_causal = o.variant % 2 == 0}));
       }},
      {"softmax",
       [](const Operands& o) { return o.flat(softmax(o.sequence(o.a), 1 + o.variant % 2)) * 2; }},
      {"log_softmax",
       [](const Operands& o) { return tanh(log_softmax(o.a) + std::log(o.parts.width)); }},
      {"slice and pad",
       [](const Operands& o) {
         return pad(slice(o.a, {{}, {1, -2}}), {{0, 0}, {2, 1}}, 0.5);
       }},
      {"split and concatenate",
       [](const Operands& o) {
         return concatenate({split(o.a, 2, 1)[1], split(o.b, 2, 1)[0]}, 1);
       }},
      {"stack and squeeze",
       [](const Operands& o) {
         return squeeze(mean(stack({o.a, flip(o.b, 1)}, 1), 1, true), 1);
       }},
      {"transpose",
       [](const Operands& o) {
         return o.flat(transpose(o.sequence(o.a), {0, 2, 1}));
       }},
      {"take",
       [](const Operands& o) {
         return o.flat(take(o.sequence(o.a), constant(ints({2, 0, -1, 2})), 1));
       }},
      {"one_hot",
       [](const Operands& o) {
         return o.flat(matmul(one_hot(positions(o), steps, o.parts.dtype), o.sequence(o.a)));
       }},
      {"reverse_sequence",
       [](const Operands& o) {
         return o.flat(reverse_sequence(o.sequence(o.a), take(positions(o), 0, 1) + 1));
       }},
      {"broadcast_to",
       [](const Operands& o) {
         return o.a * 0.7 + broadcast_to(o.vector(), shape(o.a)) * 0.3 + ones_like(o.a) * 0.1;
       }},
      {"reshape by the input's rows",
       [](const Operands& o) {
         return o.flat(flip(reshape(o.a, {shape(o.data)[0], 2, -1}), 1));
       }},
      {"centre the rows", [](const Operands& o) { return o.a - mean(o.b, 0) * 0.5; }, mixes_rows},
      {"flip the rows", [](const Operands& o) { return flip(o.a, 0); }, mixes_rows},
      {"count the rows",
       [](const Operands& o) {
         return scaled(o, as_column(arange(shape(o.a)[0])) + size(o.a) + sum(shape(o.a)));
       },
       mixes_rows},
      {"product over the rows",
       [](const Operands& o) {
         return tanh(matmul(matmul(o.a, transpose(o.b)), o.a) / o.parts.width);
       },
       mixes_rows},
  };
}

Tensor recurrent(const Operands& o, const std::function<Layer()>& make) {
  return o.flat(o.layer(make)(o.variant / 2 % 2 == 0 ? o.sequence(o.a) : o.masked(o.a)));
}

Tensor convolved(const Operands& o, const std::function<Layer()>& make) {
  return o.flat(o.layer(make)(image(o, o.a)));
}

Tensor mixture(const Operands& o) {
  constexpr int count = 3;
  const int chosen = 1 + o.variant % 2;
  const Layer gate = o.layer([] { return Dense(count, {.bias_initializer = some_bias()}); });
  std::vector<Layer> experts;
  for (int i = 0; i < count; ++i)
    experts.push_back(o.parts.layer(o.key + " " + std::to_string(i),
                                    [&] { return Dense(o.parts.width, "tanh"); }));
  if (!o.is_for_oracle)
    return MixtureOfExperts(experts,
                            {.top_k = chosen, .balance_loss_weight = 0, .gate = gate})(o.a);
  const Tensor shares = softmax(gate(o.a));
  const Tensor factors = shares * sum(one_hot(top_k(shares, chosen).indices, count), 1);
  Tensors terms;
  for (int i = 0; i < count; ++i) terms.push_back(experts[i](o.a) * as_column(take(factors, i, 1)));
  return sum(stack(terms), 0);
}

std::vector<Generator> layer_generators() {
  constexpr unsigned once = has_no_second_derivative;
  std::vector<Generator> list{
      {"Dense",
       [](const Operands& o) { return o.layer([&] { return Dense(o.parts.width, "tanh"); })(o.a); },
       0, 3},
      {"Dense on steps",
       [](const Operands& o) {
         return o.flat(o.layer([&] { return Dense(o.parts.channels); })(o.sequence(o.a)));
       }},
      {"LayerNormalization",
       [](const Operands& o) {
         return o.layer([] { return LayerNormalization({.epsilon = 0.3}); })(o.a);
       },
       0, 2},
      {"LSTM",
       [](const Operands& o) {
         return recurrent(o, [&] { return LSTM(o.parts.channels, {.return_sequences = true}); });
       },
       once, 2},
      {"GRU",
       [](const Operands& o) {
         return recurrent(o, [&] {
           return GRU(o.parts.channels, {.return_sequences = true, .go_backwards = true});
         });
       },
       once, 2},
      {"Bidirectional",
       [](const Operands& o) {
         return recurrent(o, [&] {
           return Bidirectional(SimpleRNN(o.parts.channels, {.return_sequences = true}),
                                {.merge_mode = "ave"});
         });
       },
       once},
      {"attention",
       [](const Operands& o) {
         const Layer attention = o.layer([] { return MultiHeadAttention(2, 3); });
         const Tensor values = o.variant / 2 % 2 == 0 ? o.sequence(o.b) : o.masked(o.b);
         return o.flat(
             attention(tanh(o.sequence(o.a)), values, {.use_causal_mask = o.variant / 4 % 2 == 0}));
       },
       0, 2},
      {"masked average",
       [](const Operands& o) {
         return added_to_steps(o, GlobalAveragePooling1D()(o.masked(o.a)));
       }},
      {"Conv1D",
       [](const Operands& o) {
         return o.flat(o.layer([&] { return Conv1D(o.parts.channels, 2, {.padding = "causal"}); })(
             o.sequence(o.a)));
       }},
      {"Conv2D",
       [](const Operands& o) {
         return tanh(
             convolved(o, [&] { return Conv2D(o.parts.channels, 3, {.padding = "same"}); }));
       },
       0, 2},
      {"DepthwiseConv2D",
       [](const Operands& o) {
         return convolved(o, [] { return DepthwiseConv2D(2, {.padding = "same"}); });
       }},
      {"Conv2DTranspose",
       [](const Operands& o) {
         return convolved(
             o, [&] { return Conv2DTranspose(o.parts.channels, 2, {.padding = "same"}); });
       }},
      {"pooled Conv2D",
       [](const Operands& o) {
         const Layer convolution = o.layer([&] {
           return Conv2D(
               o.parts.channels, 3,
               {.padding = "same", .activation = "relu", .bias_initializer = some_bias()});
         });
         return added_to_steps(o, MaxPooling2D()(convolution(image(o, o.a + o.vector()))));
       },
       has_kink},
      {"AveragePooling1D",
       [](const Operands& o) {
         return o.flat(AveragePooling1D(2, {.strides = 1, .padding = "same"})(o.sequence(o.a)));
       }},
      {"MixtureOfExperts", mixture, mixes_rows | has_kink},
  };
  for (Generator& generator : list) generator.traits |= needs_float32;
  return list;
}

std::vector<Generator> random_and_effect_generators() {
  return {
      {"Dropout", [](const Operands& o) { return Dropout(0.25)(o.a); }, is_random, 4},
      {"SpatialDropout1D",
       [](const Operands& o) { return o.flat(SpatialDropout1D(0.25)(o.sequence(o.a))); },
       is_random},
      {"GaussianNoise", [](const Operands& o) { return GaussianNoise(0.3)(o.a); }, is_random, 2},
      {"random_uniform",
       [](const Operands& o) { return o.a * (random_uniform(shape(o.a), o.parts.dtype) + 0.5); },
       is_random},
      {"attention with dropout",
       [](const Operands& o) {
         const Layer attention = o.layer(
             [] { return MultiHeadAttention(2, 3, {.dropout = 0.25, .sliding_window = 2}); });
         return o.flat(attention(tanh(o.sequence(o.a)), o.masked(o.b)));
       },
       is_random | needs_float32},
      {"LSTM with dropout",
       [](const Operands& o) {
         return recurrent(o, [&] {
           return LSTM(o.parts.channels, {.dropout = 0.25, .return_sequences = true});
         });
       },
       is_random | has_no_second_derivative | needs_float32},
      {"BatchNormalization",
       [](const Operands& o) {
         const Layer layer =
             o.layer([] { return BatchNormalization({.momentum = 0.5, .epsilon = 0.3}); });
         return o.is_lone_row_of_branch ? layer(o.a, {.training = false}) : layer(o.a);
       },
       mixes_rows | has_effect | needs_float32, 8},
      {"BatchNormalization on steps",
       [](const Operands& o) {
         const Layer layer =
             o.layer([] { return BatchNormalization({.momentum = 0.5, .epsilon = 0.3}); });
         return o.flat(layer(o.variant / 2 % 2 == 0 ? o.sequence(o.a) : o.masked(o.a)));
       },
       mixes_rows | has_effect | needs_float32, 5},
      {"added loss",
       [](const Operands& o) {
         return with_added_loss(o.a, mean(square(o.a - o.vector())) * o.row_share);
       },
       mixes_rows | has_effect, 8},
  };
}

// In [0, 10) for a positive value, and below -10 otherwise.
Tensor ids(const Operands& o) {
  return where(take(o.sequence(o.a), 0, 2) > 0, positions(o) * 3, -11);
}

}  // namespace

Parts::Parts(DType real, int channel_count, unsigned seed)
    : dtype(real), channels(channel_count), width(steps * channels), seed_(seed * 1000) {
  set_random_seed(seed);
}

Variable Parts::weight(const std::string& key, const Shape& shape) {
  Variable& weight = weights_[key];
  if (!weight.defined()) {
    const double spread = shape.rank() == 2 ? 1 / std::sqrt(std::int64_t{shape[0]}) : 1;
    weight = Variable(initializers::RandomNormal({.stddev = spread, .seed = ++seed_})(shape, dtype),
                      {.name = key});
  }
  return weight;
}

Layer Parts::layer(const std::string& key, const std::function<Layer()>& make) {
  Layer& layer = layers_[key];
  if (!layer.defined()) layer = make();
  return layer;
}

Tensor Operands::sequence(const Tensor& x) const {
  return reshape(x, {variant % 2 == 0 ? Extent(-1) : Extent(shape(x)[0]), steps, parts.channels});
}

Tensor Operands::flat(const Tensor& x) const {
  return reshape(x, {variant % 2 == 0 ? Extent(-1) : Extent(shape(x)[0]), parts.width});
}

// The first two always count, so that no softmax or statistic is left without values.
Tensor Operands::kept_steps() const {
  return (take(sequence(data), 1, 2) > 0) | (arange(steps) < 2);
}

Tensor Operands::masked(const Tensor& x) const {
  return Masking(9)(where(expand_dims(kept_steps(), 2), tanh(sequence(x)), 9));
}

const std::vector<Generator>& generators() {
  static const std::vector<Generator> all = [] {
    std::vector<Generator> list;
    for (const auto family :
         {elementwise_generators, array_generators, layer_generators, random_and_effect_generators})
      std::ranges::copy(family(), std::back_inserter(list));
    return list;
  }();
  return all;
}

const Generator& generator_named(const std::string& name) {
  const auto found = std::ranges::find(generators(), name, &Generator::name);
  if (found == generators().end()) throw Error("no generator is named " + name);
  return *found;
}

const std::vector<Generator>& partial_functions() {
  static const std::vector<Generator> all{
      {"sqrt", [](const Operands& o) { return sqrt(o.a); }, 0, 2},
      {"log of a root", [](const Operands& o) { return log(o.a * rsqrt(o.a)); }},
      {"take",
       [](const Operands& o) {
         return o.flat(take(o.parts.weight(o.key, {10, o.parts.channels}), ids(o), 0));
       }},
      {"Embedding",
       [](const Operands& o) {
         return cast(o.flat(o.layer([&] {
           return Embedding(10, o.parts.channels, {.embeddings_initializer = some_bias()});
         })(ids(o))),
                     o.parts.dtype);
       },
       needs_float32},
      {"masking Embedding and LSTM",
       [](const Operands& o) {
         const Layer reader = o.layer([&] {
           return Sequential(
               {Embedding(10, 3, {.embeddings_initializer = some_bias(), .mask_zero = true}),
                LSTM(o.parts.channels, {.return_sequences = true})});
         });
         return o.flat(reader(ids(o)));
       },
       has_no_second_derivative | needs_float32},
  };
  return all;
}

Tensor with_added_loss(const Tensor& carrier, const Tensor& loss) {
  return make_layer<AddLoss>()(carrier, loss);
}

}  // namespace switchyard::tests::random_graphs
