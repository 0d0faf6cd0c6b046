// Writes models for check_in_keras.py: interop_models OUT [CASES]. Each gets a folder with
// model.keras, inputs x*, targets y*, predictions p*, and predictions q* after one more step.
#include <iostream>
#include <switchyard/datasets.hpp>
#include <switchyard/layers.hpp>
#include <switchyard/saving.hpp>

#include "base/builtin.hpp"
#include "layers/layer_cases.hpp"

namespace switchyard::tests {
namespace {

namespace fs = std::filesystem;
using Arrays = std::vector<Array>;

constexpr int rows = 6;

template <class List>
void write_arrays(const fs::path& folder, const std::string& letter, const List& arrays) {
  int number = 0;
  for (const Array& array : arrays)
    write_npy(folder / (letter + std::to_string(number++) + ".npy"), array);
}

Arrays read_arrays(const fs::path& folder, const std::string& letter) {
  Arrays arrays;
  const auto next = [&] { return folder / (letter + std::to_string(arrays.size()) + ".npy"); };
  while (fs::exists(next())) arrays.push_back(read_npy(next()));
  return arrays;
}

// Without targets, the model only predicts.
void write_case(const fs::path& folder, const Model& model, const Arrays& x, const Arrays& y) {
  fs::create_directories(folder);
  for (int step = 0; step < 2 && !y.empty(); ++step) model.train_on_batch(x, y);
  model.save(folder / "model.keras");
  write_arrays(folder, "x", x);
  write_arrays(folder, "p", model.predict_on_batch(x));
  if (y.empty()) return;
  model.train_on_batch(x, y);
  write_arrays(folder, "y", y);
  write_arrays(folder, "q", model.predict_on_batch(x));
  model.save_weights(folder / "stepped.weights.h5");
}

Model parallel_layers() {
  const Tensor x = Input({4}), other = Input({4});
  const Layer shared = Dense(4, "tanh");
  const Tensor made_first = Dense(4)(other);
  const Tensor shallow = Dense(4)(x);
  const Tensor deep = Dense(4)(shared(Dense(4)(x)));
  const Tensor behind_ops = ops::sin(Dense(4)(other) * 2) + 1;
  const Tensor joined = Concatenate()(shallow, deep, behind_ops, shared(made_first));
  return {{x, other}, {Dense(4)(joined), Dense(4)(shallow), made_first}};
}

Model nested_models() {
  const Tensor a = Input({3}), b = Input({3}), x = Input({3});
  const Model pair({a, b}, {Dense(3)(b) - a, Dense(3)(a)});
  const Sequential block({Dense(3, "gelu"), LayerNormalization(), Dense(3, {.trainable = false})});
  const Tensors first = pair.call({block(BatchNormalization()(x)), x});
  return {x, {pair.call({first[1], first[0]})[0], block(first[1])}};
}

Model raw_ops() {
  const Tensor x = Input({2, 3});
  const Tensor h = Dense(3)(x);
  const Tensor positive = ops::abs(h) + 0.5;
  const Tensor best = ops::expand_dims(ops::argmax(h, 1), 1);
  Tensors parts{ops::gelu(h),
                ops::selu(h),
                ops::softplus(h) / positive,
                ops::rsqrt(positive),
                ops::power(positive, 1.5),
                ops::log1p(positive),
                ops::softmax(h, 1),
                ops::log_softmax(h),
                ops::where((h > 0) & (x < 1), h, -0.5),
                ops::clip(h, -0.3, 0.4),
                1 - ops::sigmoid(h),
                ops::var(h, {1, 2}, true),
                ops::max(h, 1),
                ops::stop_gradient(h) * ops::ones_like(h),
                ops::matmul(ops::transpose(h, {0, 2, 1}), h),
                ops::flip(h, 2),
                ops::take(h, -1, 2),
                ops::slice(h, {{}, {1}, {0, 3, 2}}),
                ops::pad(h, {{0, 0}, {1, 0}, {0, 1}}, 0.5),
                ops::take_along_axis(h, best, 1),
                ops::one_hot(best, 2),
                ops::top_k(h, 2).values,
                ops::stack({h, x}, 1),
                ops::squeeze(ops::reshape(h, {-1, 1, 6}), 1),
                ops::matmul(h, ops::constant(noise({3, 2}))) * ops::constant(floats({1, 2}))};
  for (Tensor& part : parts) part = Flatten()(part);
  return {x, ops::concatenate(parts, 1)};
}

Model images() {
  return Sequential({Input({8, 8, 2}), Conv2D(4, 3, {.padding = "same", .activation = "tanh"}),
                     MaxPooling2D(), DepthwiseConv2D(2), SeparableConv2D(3, 2),
                     Conv2DTranspose(2, 3, {.strides = 2}), ZeroPadding2D(), UpSampling2D(),
                     AveragePooling2D(2), GlobalAveragePooling2D(), Dense(2)});
}

Model signals() {
  return Sequential({Input({9, 2}), Conv1D(4, 3, {.padding = "causal", .dilation_rate = 2}),
                     PReLU(), MaxPooling1D(), SeparableConv1D(3, 2), Conv1DTranspose(2, 2),
                     TimeDistributed(Dense(3)), GlobalMaxPooling1D()});
}

Model sequences() {
  const Tensor ids = Input({.shape = {5}, .dtype = int32});
  const Tensor words = Embedding(4, 3, {.mask_zero = true})(ids);
  const Tensors encoded = LSTM(3, {.return_state = true}).call({words});
  const Tensor both = Bidirectional(GRU(2, {.return_sequences = true}))(words);
  const Tensor decoded = LSTM(3)(both, {.initial_state = {encoded[1], encoded[2]}});
  return {ids, Add()(decoded, SimpleRNN(3, {.go_backwards = true})(words))};
}

// In a new process, Keras makes mask ops with these names.
Model joined_words() {
  const Tensor ids = Input({.shape = {5}, .dtype = int32});
  const Tensor words = Embedding(4, 3, {.mask_zero = true})(ids);
  const Tensor joined = Concatenate({.name = "concatenate"})(words, Dense(2)(words));
  return {ids, LSTM(3)(joined) * ops::any(ids != 1, 1, true)};
}

Model masked_blocks(int count) {
  const Tensor ids = Input({.shape = {5}, .dtype = int32});
  Tensor x = Embedding(4, 3, {.mask_zero = true})(ids);
  for (int i = 0; i < count; ++i) x = Add()(x, MultiHeadAttention(2, 2)(x, x));
  return {ids, GlobalAveragePooling1D()(x)};
}

Model attention() {
  const Tensor x = Input({4, 3}), memory = Input({2, 3});
  const Tensor own = MultiHeadAttention(2, 2)({x, x}, {.use_causal_mask = true});
  const Tensor crossed = MultiHeadAttention(2, 2)(own, Dense(3)(memory), Dense(3)(memory));
  return {{x, memory}, LayerNormalization()(x + crossed)};
}

// The task picks a head, and is also a feature.
Model one_task_of_several() {
  const Tensor x = Input({3}), task = row_index("task");
  const Tensor level = batch_index("level");
  const Tensor hint = Embedding(3, 2)(task) * Embedding(3, 2)(level);
  const Tensor trunk = Dense(4, "tanh")(Concatenate()(x, hint, ops::one_hot(task, 3)));
  const SwitchCase heads({Dense(2), Sequential({Dense(3, "relu"), Dense(2)}), Dense(2)});
  return Model({x, task, level}, heads(task, trunk)).specialize({{"task", 1}, {"level", 2}});
}

void write_own(const fs::path& folder, const Model& model, const Optimizer& optimizer) {
  Arrays x, y;
  for (const Tensor& input : model.inputs()) {
    Shape shape{rows};
    for (int axis = 1; axis < input.rank(); ++axis) shape.push_back(input.shape()[axis]);
    x.push_back(input.dtype() == int32 ? labels(shape, 4)
                                       : noise(shape, static_cast<unsigned>(x.size())));
  }
  for (const Array& output : model.predict(x)) y.push_back(noise(output.shape(), 7));
  model.compile({.optimizer = optimizer, .loss = "mse", .metrics = {"mae", "huber"}});
  write_case(folder, model, x, y);
}

void write_each_layer(const fs::path& out) {
  int number = 0;
  for (const LayerCase& c : layer_cases()) {
    const CaseInputs given(c);
    const Layer layer = c.make();
    const detail::BuiltinLayer& builtin = *detail::layer_as<detail::BuiltinLayer>(layer);
    if (builtin.module() == "switchyard") continue;
    const std::string name = builtin.class_name();
    // A cell outside an RNN, and the case that crops as Keras 2 does.
    const bool is_refused = name.find("Cell") != std::string::npos || name == "RandomCrop";
    const fs::path folder =
        out / fmt::format("{}_{}_{}", is_refused ? "refused" : "layer", number++, name);
    write_case(folder, given.model_of(layer), given.arrays, {});
    if (is_refused) write_text(folder / "obstacle.txt", name);
  }
}

void write_layer_fixtures(const fs::path& out) {
  for (const std::string name : {"augmented", "cells", "spectral", "volumes"}) {
    const Model model = load_model(fixture("layers/" + name + ".keras"));
    const Array x =
        noise(detail::Dims(model.inputs()[0].shape()).without(0).with_inserted(0, 3).to_shape());
    write_case(out / ("layers_" + name), model, {x}, {noise(model.predict(x)[0].shape(), 7)});
  }
  write_case(out / "layers_categories", load_model(fixture("layers/categories.keras")),
             read_arrays(fixture("layers"), "categories.x"), {});
}

void write_reviews(const fs::path& folder) {
  const Array reviews = std::vector<std::string>{"Good, very good!", "", "bad", "not so gööd"};
  const TextVectorization words({.output_sequence_length = 4});
  words.adapt(reviews);
  const Sequential model({Input({.shape = Shape{}, .text = true}), words,
                          Embedding(words.vocabulary_size(), 3, {.mask_zero = true}), GRU(1)});
  model.compile({.optimizer = "sgd", .loss = "mse"});
  write_case(folder, model, {reviews}, {noise({4, 1})});
}

void write_all(const fs::path& out, const fs::path& cases) {
  using namespace optimizers;
  set_random_seed(1);
  // Rules that divide by a gradient's size get a large epsilon, or they would magnify the rounding
  // in gradients that are zero in theory.
  write_own(out / "own_parallel", parallel_layers(),
            Adam({.learning_rate = 0.05, .amsgrad = true}));
  write_own(out / "own_nested", nested_models(),
            RMSprop({.learning_rate = 0.02, .momentum = 0.5, .epsilon = 1e-3, .centered = true}));
  write_own(out / "own_ops", raw_ops(), SGD({.learning_rate = 0.05, .momentum = 0.9}));
  write_own(out / "own_images", images(), AdamW({.learning_rate = 0.05, .epsilon = 1e-3}));
  write_own(out / "own_signals", signals(), Adagrad({.learning_rate = 0.1}));
  write_own(out / "own_sequences", sequences(),
            SGD({.learning_rate = schedules::ExponentialDecay({0.5, 2, 0.5}), .momentum = 0.5}));
  write_own(out / "own_attention", attention(), Adam({.learning_rate = 0.05, .epsilon = 1e-3}));
  write_own(out / "own_joined", joined_words(), "sgd");
  write_case(out / "masked_block", masked_blocks(1), {labels({rows, 5}, 4)}, {});
  write_own(out / "own_accumulating", parallel_layers(),
            SGD({.learning_rate = 0.1, .momentum = 0.5, .gradient_accumulation_steps = 3}));
  write_own(out / "own_averaging", parallel_layers(),
            SGD({.learning_rate = 0.1,
                 .momentum = 0.5,
                 .use_ema = true,
                 .ema_momentum = 0.5,
                 .ema_overwrite_frequency = 3}));
  // Each step looks the same rows up, so Keras's dense table learns alike.
  write_own(out / "own_sparse",
            Sequential({Input({.shape = {3}, .dtype = int32}), Embedding(9, 4, {.sparse = true}),
                        Flatten(), Dense(2)}),
            Adam({.learning_rate = 0.05, .epsilon = 1e-3, .gradient_accumulation_steps = 3}));
  const Tensor wide = Input({100});
  const Tensor rescaled = Rescaling(noise({100}))(wide) + ops::constant(noise({100}, 2));
  write_own(out / "own_constants", {wide, Dense(2)(rescaled)}, "sgd");
  write_own(out / "own_specialized", one_task_of_several(), "sgd");
  for (const fs::path& file : fs::directory_iterator(fixture("training"))) {
    if (file.extension() != ".keras") continue;
    const Model model = load_model(file);
    const Array input = noise(model.inputs()[0].rank() == 2 ? Shape{rows, 3} : Shape{rows, 2, 3});
    // One-hot, since TensorFlow's gradient of the cross-entropy counts on that.
    std::vector<float> flags(input.size());
    for (std::size_t row = 0; 3 * row < flags.size(); ++row) flags[3 * row + row % 3] = 1;
    write_case(out / ("training_" + file.stem().string()), model, {input},
               Arrays(model.outputs().size(), floats(flags, input.shape())));
  }
  // Keras must refuse what it lacks, and not read it as something else.
  const auto write_refused = [&](const std::string& name, const Model& model,
                                 const char* obstacle) {
    write_own(out / ("refused_" + name), model, "sgd");
    write_text(out / ("refused_" + name) / "obstacle.txt", obstacle);
  };
  const Tensor x = Input({3});
  write_refused("lambda", {x, Lambda([](const Tensor& t) { return t * 2; })(Dense(2)(x))},
                "Lambda");
  write_refused("switch", {x, SwitchCase({Dense(2), Dense(2)})(ops::argmax(Dense(2)(x), 1), x)},
                "SwitchCase");
  write_refused("graph", {x, Dropout(0.5)(Dense(2)(x), {.training = false})}, "Dropout");
  write_refused("constant", {x, ops::matmul(Dense(2)(x), ops::constant(noise({2, 40000})))},
                "StoredConstant");
  write_refused("blocks", masked_blocks(2), "MultiHeadAttention");
  for (const std::string name :
       {"masks3.keras", "channels_first.keras", "options3.keras", "cudnn.h5"}) {
    write_case(out / name, load_model(fixture("quirks/" + name)),
               {read_npy(fixture("quirks/ids.npy"))}, {});
  }
  write_each_layer(out);
  write_layer_fixtures(out);
  write_reviews(out / "own_reviews");
  if (cases.empty()) return;
  for (const fs::path& folder : fs::directory_iterator(cases)) {
    for (const char* name : {"model.keras", "model.h5"}) {
      if (!fs::exists(folder / name) || fs::exists(folder / "expect.txt")) continue;
      write_case(out / folder.filename(), load_model(folder / name), read_arrays(folder, "x"),
                 read_arrays(folder, "y"));
    }
  }
}

}  // namespace
}  // namespace switchyard::tests

int main(int argc, char** argv) try {
  if (argc < 2) throw switchyard::Error("usage: interop_models OUT [CASES]");
  switchyard::tests::write_all(argv[1], argc > 2 ? argv[2] : "");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
