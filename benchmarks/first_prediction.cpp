// For peers/cold_start. `first_prediction save` writes the mlp_predict_1 model to the current
// folder; with no argument, it loads that model and prints one prediction.
#include <iostream>
#include <switchyard/input.hpp>
#include <switchyard/layers/core.hpp>
#include <switchyard/saving.hpp>

namespace sy = switchyard;
using sy::layers::Dense;

int main(int argc, char** /*argv*/) {
  if (argc > 1) {
    sy::Sequential({sy::Input({64}), Dense(128, "relu"), Dense(128, "relu"), Dense(10)})
        .save("model.keras");
    return 0;
  }
  sy::Predictor predictor = sy::load_model("model.keras").predictor();
  std::ranges::fill(predictor.input<float>(0), 1.0F);
  predictor.run();
  std::cout << predictor.output<float>(0)[0] << '\n' << std::flush;
}
