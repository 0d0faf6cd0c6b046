#pragma once
// The models and steps that peers/README.md defines, through the public API.

#include <cstdint>
#include <functional>
#include <string>
#include <switchyard/model.hpp>
#include <vector>

namespace benchmarks {

namespace sy = switchyard;

enum class Routing : std::uint8_t { none, per_batch, per_row };

struct Net {
  sy::Model model;
  int classes = 10;
  Routing routing = Routing::none;
  int branches = 1;

  sy::Array features(std::int64_t rows) const;
  void compile() const;
};

Net mlp(int features, int first, int second, int classes);
Net routed(Routing routing, int branches, int width = 128);
// With relu, or with the layers from `finish` after each convolution.
Net cnn(const std::function<std::vector<sy::Layer>()>& finish = {});
Net bilstm();
// Each row takes its own number of turns. With `masks`, all rows take every turn, and those that
// are done keep their values.
Net halting_net(bool masks = false);

// Uniform int32 values in [0, bound).
sy::Array integers(std::int64_t count, int bound);

using Step = std::function<void()>;

struct Workload {
  std::string name;
  std::function<Step()> make;
};

std::vector<Workload> small_workloads();
std::vector<Workload> dynamic_workloads();

// A model that predicts one row at a time. With `steps`, it is a stream that takes so many.
struct Served {
  std::string name;
  sy::Model model;
  std::int64_t steps = 0;
};
std::vector<Served> dynamic_models_on_one_thread();

// One training step or prediction for each call. Calls cycle through 64 random routes over the
// first `branches_used` branches, or over all.
Step make_step(const Net& net, std::int64_t batch, bool trains, int threads, int branches_used = 0);

}  // namespace benchmarks
