// Trains, saves, exports, loads and predicts through an installed or fetched switchyard.
#include <switchyard/switchyard.hpp>
#ifdef WITH_MPI
#include <switchyard/mpi.hpp>
#endif

namespace sy = switchyard;
using namespace sy::layers;
using Floats = xt::xarray<float>;

// The fix for xtensor 0.24.3 must reach users' code too.
static_assert(std::is_same_v<std::decay_t<decltype(xt::eval(Floats() + Floats()))>, Floats>);
#ifdef XTENSOR_MINOR
static_assert(XTENSOR_VERSION_MINOR == XTENSOR_MINOR);
#endif

int main() {
#ifdef WITH_MPI
  const sy::MpiSession mpi;
#endif
  const Floats x = {-1, 1, -1, 1};
  const xt::xarray<int> route = {0, 0, 1, 1};
  const Floats y = {-2, 2, 3, -3};

  auto value = sy::Input({1});
  auto index = sy::Input({.shape = {}, .dtype = sy::int32});
  const sy::Model model({value, index}, SwitchCase({Dense(1), Dense(1)})(index, value));
  model.compile({.optimizer = sy::optimizers::SGD({.learning_rate = 0.5}), .loss = "mse"});
  model.fit({x, route}, y, {.epochs = 40, .verbose = 0});
  model.save("application.keras");
#ifndef WITHOUT_ONNX
  model.export_to("application.onnx");
#endif
  const sy::Array predicted = sy::load_model("application.keras").predict({x, route});
  return xt::allclose(predicted.reshape({4}).as<float>(), y, 1e-4) ? 0 : 1;
}
