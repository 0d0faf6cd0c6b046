#include "framework/op_cases.hpp"
#include "ops/recurrent.hpp"

namespace switchyard::tests {
namespace {

using namespace detail;

struct Sizes {
  Index rows, steps, features, units;
};

RecurrentSpec spec_for(Cell cell, const char* gate_activation = "sigmoid") {
  return {.cell = cell,
          .activation = &cell_activation("tanh"),
          .gate_activation = &cell_activation(gate_activation)};
}

Array small_noise(const Shape& shape, unsigned seed) {
  Array values = noise(shape, seed);
  for (float& value : values.mutable_values<float>()) value *= 0.2F;
  return values;
}

// With `everything`, it has initial states, a mask and both kinds of dropout, and returns its
// states.
OpCase scan_case(const RecurrentSpec& spec, const Sizes& n, bool everything) {
  const Index gates = gate_count(spec.cell);
  return {
      .name = fmt::format("recurrent cell {} on {} rows of {} units{}", static_cast<int>(spec.cell),
                          n.rows, n.units, everything ? ", with every input" : ""),
      .build =
          [spec, everything](In in) {
            RecurrentInputs inputs{in[0], in[6], in[7]};
            if (!everything) return recurrent(spec, inputs)[0];
            inputs.bias = in[8];
            inputs.states = spec.cell == Cell::lstm ? Tensors{in[1], in[2]} : Tensors{in[1]};
            inputs.mask = in[3] > 0;
            inputs.input_dropout = ops::cast(in[4], in[0].dtype()) / 2;
            inputs.state_dropout = ops::cast(in[5], in[0].dtype()) / 2;
            Tensors outputs = recurrent(spec, inputs);
            for (Tensor& output : outputs) output = ops::reshape(output, {-1});
            return ops::concatenate(outputs);
          },
      .inputs = {noise({n.rows, n.steps, n.features}), noise({n.rows, n.units}, 2),
                 noise({n.rows, n.units}, 3), labels({n.rows, n.steps}, 3),
                 labels({n.rows, gates * n.features}, 3), labels({n.rows, gates * n.units}, 3),
                 small_noise({n.features, gates * n.units}, 4),
                 small_noise({n.units, gates * n.units}, 5),
                 small_noise({bias_count(spec.cell) * n.units}, 6)},
      .batched = 6};
}

const AddOpCases recurrent_cases([] {
  std::vector<OpCase> all{{"recurrent sums",
                           [](In in) {
                             RecurrentSpec spec = spec_for(Cell::simple);
                             spec.activation = &cell_activation("linear");
                             spec.return_sequences = true;
                             return recurrent(spec, {in[0], in[1], in[2]})[0];
                           },
                           {floats({1, 2, 3}, {1, 3, 1}), floats({2}, {1, 1}), floats({3}, {1, 1})},
                           floats({2, 10, 36}, {1, 3, 1}),
                           1}};
  for (const Cell cell : {Cell::simple, Cell::lstm, Cell::gru, Cell::gru_reset_after}) {
    RecurrentSpec spec = spec_for(cell);
    all.push_back(scan_case(spec, {2, 3, 4, 17}, false));
    all.push_back(scan_case(spec, {2, 0, 4, 3}, true));
    spec.keeps_tape = spec.return_sequences = true;
    all.push_back(scan_case(spec, {5, 4, 3, 5}, true));
    spec = spec_for(cell, "softsign");
    spec.go_backwards = spec.zero_output_for_mask = true;
    all.push_back(scan_case(spec, {3, 4, 2, 3}, true));
  }
  // Whole panels and a ragged one, also for a single row.
  for (const Cell cell : {Cell::lstm, Cell::gru, Cell::gru_reset_after})
    all.push_back(scan_case(spec_for(cell), {2, 3, 2, 67}, false));
  // Two threads, each with two blocks of rows and two spans of steps.
  all.push_back(scan_case(spec_for(Cell::lstm), {101, 5, 7, 16}, true));
  return all;
});

}  // namespace
}  // namespace switchyard::tests
