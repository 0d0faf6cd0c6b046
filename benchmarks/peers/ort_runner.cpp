// Times ONNX Runtime from C++, with inputs and outputs bound in advance.
//
//   ort_runner THREADS SECONDS DIRECTORY MODEL...
//
// DIRECTORY holds x.bin (float32) and, if there are branches, routes.bin (int32). Given several
// models, the route picks the model. Prints the first logits on one line and then, unless SECONDS
// is 0, the median time of a call in microseconds.

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

template <typename T>
std::vector<T> read_array(const std::filesystem::path& path) {
  std::vector<T> values(std::filesystem::file_size(path) / sizeof(T));
  std::ifstream(path, std::ios::binary)
      .read(reinterpret_cast<char*>(values.data()), values.size() * sizeof(T));
  return values;
}

template <typename T>
Ort::Value wrap(T* data, const Ort::TypeInfo& type) {
  static const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const auto info = type.GetTensorTypeAndShapeInfo();
  const auto shape = info.GetShape();
  return Ort::Value::CreateTensor(memory, data, info.GetElementCount(), shape.data(), shape.size());
}

size_t element_count(const Ort::TypeInfo& type) {
  return type.GetTensorTypeAndShapeInfo().GetElementCount();
}

template <typename Step>
double median_us(Step step, size_t min_calls, double seconds) {
  std::vector<double> times;
  const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
  while (times.size() < min_calls || Clock::now() < deadline) {
    const auto start = Clock::now();
    step(times.size());
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  const auto middle = times.begin() + times.size() / 2;
  std::nth_element(times.begin(), middle, times.end());
  return *middle;
}

void run(int threads, double seconds, const std::filesystem::path& directory,
         const std::vector<std::string>& models) {
  Ort::ThreadingOptions pools;
  pools.SetGlobalIntraOpNumThreads(threads).SetGlobalInterOpNumThreads(1);
  Ort::Env env(pools, ORT_LOGGING_LEVEL_ERROR);
  env.DisableTelemetryEvents();
  Ort::SessionOptions options;
  options.DisablePerSessionThreads().SetGraphOptimizationLevel(ORT_ENABLE_ALL);
  std::vector<Ort::Session> engines;
  for (const auto& model : models) engines.emplace_back(env, model.c_str(), options);

  const bool takes_route = engines[0].GetInputCount() == 2;
  const size_t route_size = takes_route ? element_count(engines[0].GetInputTypeInfo(1)) : 1;
  auto x = read_array<float>(directory / "x.bin");
  auto routes = takes_route || engines.size() > 1 ? read_array<int32_t>(directory / "routes.bin")
                                                  : std::vector<int32_t>{0};
  std::vector<float> logits(element_count(engines[0].GetOutputTypeInfo(0)));

  std::vector<std::pair<Ort::Session*, Ort::IoBinding>> calls;
  for (size_t at = 0; at < routes.size(); at += route_size) {
    auto& engine = engines.at(takes_route ? 0 : routes[at]);
    auto& binding = calls.emplace_back(&engine, Ort::IoBinding(engine)).second;
    binding.BindInput("x", wrap(x.data(), engine.GetInputTypeInfo(0)));
    if (takes_route) binding.BindInput("route", wrap(&routes[at], engine.GetInputTypeInfo(1)));
    binding.BindOutput("logits", wrap(logits.data(), engine.GetOutputTypeInfo(0)));
  }

  const Ort::RunOptions run_options;
  const auto step = [&](size_t index) {
    auto& [engine, binding] = calls[index % calls.size()];
    engine->Run(run_options, binding);
  };
  step(0);
  for (const float logit : logits) std::cout << logit << ' ';
  std::cout << '\n' << std::flush;
  if (seconds > 0) {
    median_us(step, calls.size(), seconds / 4);
    std::cout << median_us(step, 15, seconds) << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 5) {
    std::cerr << "usage: " << argv[0] << " THREADS SECONDS DIRECTORY MODEL...\n";
    return 2;
  }
  run(std::stoi(argv[1]), std::stod(argv[2]), argv[3], {argv + 4, argv + argc});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
