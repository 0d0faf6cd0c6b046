// For peers/cold_start: as first_prediction.cpp, on the small runtime alone.
#include <switchyard/runtime.h>

#include <algorithm>
#include <cstdio>

int main() {
  sy_predictor* predictor = nullptr;
  sy_tensor x{}, y{};
  const bool is_open = sy_open("model.safetensors", nullptr, &predictor) == SY_OK &&
                       sy_input(predictor, 0, &x) == SY_OK;
  if (is_open) std::fill_n(static_cast<float*>(x.data), x.size, 1.0F);
  if (!is_open || sy_run(predictor, 1) != SY_OK || sy_output(predictor, 0, &y) != SY_OK) {
    std::fprintf(stderr, "%s\n", sy_last_error());
    return 1;
  }
  std::printf("%g\n", *static_cast<const float*>(y.data));
  std::fflush(stdout);
  sy_close(predictor);
}
