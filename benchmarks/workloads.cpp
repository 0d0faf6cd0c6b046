#include "workloads.hpp"

#include <algorithm>
#include <random>
#include <switchyard/layers.hpp>
#include <switchyard/settings.hpp>

namespace benchmarks {

using namespace sy::layers;

sy::Array Net::features(std::int64_t rows) const {
  sy::Shape shape{rows};
  const sy::Shape input = model.inputs()[0].shape();
  for (int axis = 1; axis < input.rank(); ++axis) shape.push_back(input[axis]);
  return sy::initializers::RandomNormal({.stddev = 1})(shape);
}

void Net::compile() const {
  model.compile({.optimizer = "adam",
                 .loss = sy::losses::SparseCategoricalCrossentropy({.from_logits = true})});
}

Net mlp(int features, int first, int second, int classes) {
  return {sy::Sequential(
              {sy::Input({features}), Dense(first, "relu"), Dense(second, "relu"), Dense(classes)}),
          classes};
}

Net routed(Routing routing, int branches, int width) {
  const sy::Tensor x = sy::Input({width / 2});
  const sy::Tensor index = routing == Routing::per_row
                               ? sy::Input({.shape = {}, .dtype = sy::int32})
                               : sy::Input({.batch_shape = {1}, .dtype = sy::int32});
  std::vector<sy::Layer> list;
  for (int i = 0; i < branches; ++i)
    list.push_back(sy::Sequential({Dense(2 * width, "relu"), Dense(width, "relu")}));
  return {sy::Model({x, index}, Dense(10)(SwitchCase(list)(index, Dense(width, "relu")(x)))), 10,
          routing, branches};
}

Net cnn(const std::function<std::vector<sy::Layer>()>& finish) {
  const sy::Sequential model({sy::Input({28, 28, 1})});
  for (const int filters : {32, 64}) {
    model.add(Conv2D(filters, 3, {.activation = finish ? "linear" : "relu"}));
    for (const sy::Layer& layer : finish ? finish() : std::vector<sy::Layer>()) model.add(layer);
    model.add(MaxPooling2D(2));
  }
  model.add(Flatten());
  model.add(Dense(10));
  return {model};
}

Net bilstm() {
  return {sy::Sequential({sy::Input({50, 32}), Bidirectional(LSTM(64)), Dense(2)}), 2};
}

sy::Array integers(std::int64_t count, int bound) {
  static std::mt19937 engine(std::random_device{}());
  sy::Array array = sy::Array::zeros({count}, sy::int32);
  for (int& value : array.mutable_values<int>())
    value = std::uniform_int_distribution(0, bound - 1)(engine);
  return array;
}

std::vector<Workload> small_workloads() {
  const auto workload = [](const char* name, const std::function<Net()>& build,
                           std::int64_t batch = 1, bool trains = false) {
    return Workload{name, [=] { return make_step(build(), batch, trains, batch == 1 ? 1 : 2); }};
  };
  const auto wide = [] { return mlp(784, 256, 128, 10); };
  const auto switched = [] { return routed(Routing::per_batch, 8); };
  const auto routed8 = [] { return routed(Routing::per_row, 8); };
  const auto routed64 = [] { return routed(Routing::per_row, 64); };
  const auto plain_cnn = [] { return cnn(); };
  return {
      workload("mlp_predict_1", [] { return mlp(64, 128, 128, 10); }),
      workload("mlp_predict_256", wide, 256),
      workload("mlp_train", wide, 128, true),
      workload(
          "tiny_train", [] { return mlp(16, 32, 32, 3); }, 32, true),
      workload("switch_predict_1", switched),
      workload("switch_train", switched, 128, true),
      workload("routed8_predict", routed8, 256),
      workload("routed8_train", routed8, 256, true),
      workload("routed64_predict", routed64, 256),
      workload("routed64_train", routed64, 256, true),
      workload("cnn_predict_1", plain_cnn),
      workload("cnn_predict_256", plain_cnn, 256),
      workload("cnn_train", plain_cnn, 128, true),
      workload("bilstm_predict_1", bilstm),
      workload("bilstm_train", bilstm, 32, true),
  };
}

Step make_step(const Net& net, std::int64_t batch, bool trains, int threads, int branches_used) {
  const sy::Array x = net.features(batch);
  std::vector<sy::Array> routes;
  for (int i = 0; i < 64 && net.routing != Routing::none; ++i) {
    routes.push_back(integers(net.routing == Routing::per_row ? batch : 1,
                              branches_used > 0 ? branches_used : net.branches));
  }
  if (trains) {
    net.compile();
    return
        [=, model = net.model, y = integers(batch, net.classes), step = std::size_t{0}]() mutable {
          sy::set_num_threads(threads);
          model.train_on_batch(
              routes.empty() ? sy::Feed(x) : sy::Feed{x, routes[step++ % routes.size()]}, y);
        };
  }
  sy::Predictor predictor = net.model.predictor({.max_batch_size = batch, .threads = threads});
  std::ranges::copy(x.values<float>(), predictor.input<float>(0).begin());
  return [=, step = std::size_t{0}]() mutable {
    if (!routes.empty())
      std::ranges::copy(routes[step++ % routes.size()].values<int>(),
                        predictor.input<int>(1).begin());
    predictor.run(batch);
  };
}

}  // namespace benchmarks
