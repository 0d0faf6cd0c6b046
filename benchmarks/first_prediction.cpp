// For peers/cold_start. `first_prediction save` writes the mlp_predict_1 model and a row to the
// current folder; with no argument, it loads that model and prints one prediction.
#include <iostream>
#include <switchyard/datasets.hpp>
#include <switchyard/input.hpp>
#include <switchyard/layers/core.hpp>
#include <switchyard/saving.hpp>

namespace sy = switchyard;
using sy::layers::Dense;

int main(int argc, char** /*argv*/) {
  if (argc > 1) {
    const sy::Sequential model(
        {sy::Input({64}), Dense(128, "relu"), Dense(128, "relu"), Dense(10)});
    model.save("model.keras");
    model.export_to("model.safetensors");
    sy::write_npy("x.npy", sy::Array::from(std::vector(64, 1.0F), {1, 64}));
    return 0;
  }
  sy::Predictor predictor = sy::load_model("model.keras").predictor();
  std::ranges::fill(predictor.input<float>(0), 1.0F);
  predictor.run();
  std::cout << predictor.output<float>(0)[0] << '\n' << std::flush;
}
