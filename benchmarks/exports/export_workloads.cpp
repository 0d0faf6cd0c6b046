// Writes the models that time_exports.py times: export_workloads FOLDER.
#include <iostream>
#include <switchyard/input.hpp>
#include <switchyard/settings.hpp>

#include "workloads.hpp"

int main(int argc, char** argv) try {
  using namespace benchmarks;
  if (argc != 2) throw sy::Error("usage: export_workloads FOLDER");
  const std::filesystem::path folder = argv[1];
  const sy::Tensor x = sy::Input({1});
  sy::Model(x, x).export_to(folder / "nothing.onnx");
  for (const int branches : {2, 64}) {
    routed(Routing::per_row, branches)
        .model.export_to(folder / ("routed_" + std::to_string(branches) + ".onnx"));
  }
  for (const bool masks : {false, true}) {
    sy::set_random_seed(1);  // Both get the same weights.
    halting_net(masks).model.export_to(folder / (masks ? "masked.onnx" : "halting.onnx"));
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
