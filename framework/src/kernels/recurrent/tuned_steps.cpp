#include "kernels/recurrent/tuned_steps.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/recurrent/tuned_steps.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "kernels/tile-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {
namespace {

// For `vectors` vectors of each gate, from `column` on and within one of pack_matrix's panels.
template <int gates, int vectors>
HWY_INLINE void add_row_tile(const float* h, Planes<const float> packed, Index units, Index column,
                             Planes<float> sums, bool from_end) {
  const Index panel = column / panel_width * panel_width;
  const Index stride = round_up(std::min(panel_width, units - panel), lanes);
  const Index direction = from_end ? -1 : 1;
  Floats totals[gates * vectors];
#pragma GCC unroll 16
  for (int i = 0; i < gates * vectors; ++i) totals[i] = hn::Zero(Tag());
  for (Index left = units, k = from_end ? units - 1 : 0; left > 0; --left, k += direction) {
    const Floats factor = splat(h[k]);
    const Planes<const float> row = packed.shifted(panel * units + k * stride + column - panel);
#pragma GCC unroll 16
    for (int i = 0; i < gates * vectors; ++i)
      totals[i] = hn::MulAdd(factor, load(row[i / vectors] + i % vectors * lanes), totals[i]);
  }
#pragma GCC unroll 16
  for (int i = 0; i < gates * vectors; ++i) {
    const Index first = column + i % vectors * lanes;
    const Index count = vectors > 1 ? lanes : units - first;
    float* sum = sums[i / vectors] + first;
    store(load(sum, count) + totals[i], sum, count);
  }
}

template <int gates>
void add_row_tiles(const float* h, Planes<const float> packed, Index units, Planes<float> sums,
                   bool from_end) {
  const Index panels = units / panel_width;
  for (Index i = 0; i < panels; ++i) {
    const Index column = (from_end ? panels - 1 - i : i) * panel_width;
    add_row_tile<gates, tile_vectors>(h, packed, units, column, sums, from_end);
  }
  for (Index column = panels * panel_width; column < units; column += lanes)
    add_row_tile<gates, 1>(h, packed, units, column, sums, from_end);
}

}  // namespace

void add_row_products(const float* h, Planes<const float> packed, Index gates, Index units,
                      Planes<float> sums, bool from_end) {
  constexpr std::array by_gates{&add_row_tiles<2>, &add_row_tiles<3>, &add_row_tiles<4>};
  by_gates[gates - 2](h, packed, units, sums, from_end);
}

void tuned_gru_step(Planes<float> sums, float* from_input, float* h, Planes<float> tape,
                    Index size) {
  using namespace tape_plane;
  using Fused = FusedActivation;
  for_vectors(
      size, [=](Index i, Index n) HWY_ATTR __attribute__((always_inline)) {
        const Floats recalled = sigmoid(load(sums[1] + i, n));
        const Floats whole = load(sums[2] + i, n);
        store(hn::MulAdd(recalled, whole, load(from_input + i, n)), from_input + i, n);
        if (tape.data == nullptr) return;
        store(activation_gradient(Fused::sigmoid, whole, recalled), tape[first_gate + 1] + i, n);
        store(recalled, tape[reset] + i, n);
      });
  for_vectors(
      size, [=](Index i, Index n) HWY_ATTR __attribute__((always_inline)) {
        const Floats kept = sigmoid(load(sums[0] + i, n));
        const Floats let_in = splat(1) - kept;
        const Floats candidate = tanh(load(from_input + i, n));
        const Floats before = load(h + i, n);
        store(hn::MulAdd(kept, before, let_in * candidate), h + i, n);
        if (tape.data == nullptr) return;
        store(activation_gradient(Fused::sigmoid, before - candidate, kept), tape[first_gate] + i,
              n);
        store(activation_gradient(Fused::tanh, let_in, candidate), tape[first_gate + 2] + i, n);
        store(kept, tape[update] + i, n);
      });
}

// Two passes, since the second tanh waits on all that comes before it.
void tuned_lstm_step(Planes<float> sums, float* h, float* c, Planes<float> tape, Index size) {
  using namespace tape_plane;
  using Fused = FusedActivation;
  for_vectors(
      size, [=](Index i, Index n) HWY_ATTR __attribute__((always_inline)) {
        const Floats let_in = sigmoid(load(sums[0] + i, n));
        const Floats kept = sigmoid(load(sums[1] + i, n));
        const Floats candidate = tanh(load(sums[2] + i, n));
        const Floats before = load(c + i, n);
        store(hn::MulAdd(kept, before, let_in * candidate), c + i, n);
        if (tape.data == nullptr) return;
        store(activation_gradient(Fused::sigmoid, candidate, let_in), tape[first_gate] + i, n);
        store(activation_gradient(Fused::sigmoid, before, kept), tape[first_gate + 1] + i, n);
        store(activation_gradient(Fused::tanh, let_in, candidate), tape[first_gate + 2] + i, n);
        store(kept, tape[forget] + i, n);
      });
  for_vectors(
      size, [=](Index i, Index n) HWY_ATTR __attribute__((always_inline)) {
        const Floats let_out = sigmoid(load(sums[3] + i, n));
        const Floats squashed = tanh(load(c + i, n));
        store(let_out * squashed, h + i, n);
        if (tape.data == nullptr) return;
        store(activation_gradient(Fused::sigmoid, squashed, let_out), tape[first_gate + 3] + i, n);
        store(activation_gradient(Fused::tanh, let_out, squashed), tape[cell_from_output] + i, n);
      });
}

void tuned_lstm_row(const LstmRow& given) {
  // A copy, since the compiler must assume that vector stores change the original.
  const LstmRow row = given;
  for (Index step = 0; step < row.steps; ++step) {
    const Planes<float> sums = row.sums.shifted(step * row.units);
    add_row_tiles<4>(row.h, row.packed, row.units, sums, step % 2 != 0);
    for_vectors(
        row.units, [=](Index i, Index n) HWY_ATTR __attribute__((always_inline)) {
          const Floats exponents[] = {
              sigmoid_exponent(load(sums[0] + i, n)), sigmoid_exponent(load(sums[1] + i, n)),
              tanh_exponent(load(sums[2] + i, n)), sigmoid_exponent(load(sums[3] + i, n))};
          ExpParts gates[4];
          exp_parts<4>(exponents, gates);
          store(hn::MulAdd(sigmoid_of(gates[1]), load(row.c + i, n),
                           sigmoid_of(gates[0]) * tanh_of(gates[2])),
                row.c + i, n);
          store(sigmoid_of(gates[3]), sums[3] + i, n);
        });
    float* y = row.y + step * row.y_stride;
    for_tanh_vectors(
        row.c,
        row.units, [=](Index i, Index n, Floats squashed) HWY_ATTR __attribute__((always_inline)) {
          const Floats h = load(sums[3] + i, n) * squashed;
          store(h, row.h + i, n);
          store(h, y + i, n);
        });
  }
}

void tuned_lstm_deltas(Planes<float> tape, const float* dh, float* dc, Planes<float> deltas,
                       Index size) {
  using namespace tape_plane;
  for_vectors(
      size, [=](Index i, Index n) HWY_ATTR __attribute__((always_inline)) {
        const Floats at_output = load(dh + i, n);
        const Floats at_cell =
            hn::MulAdd(at_output, load(tape[cell_from_output] + i, n), load(dc + i, n));
        for (Index gate = 0; gate < 3; ++gate)
          store(at_cell * load(tape[first_gate + gate] + i, n), deltas[gate] + i, n);
        store(at_output * load(tape[first_gate + 3] + i, n), deltas[3] + i, n);
        store(at_cell * load(tape[forget] + i, n), dc + i, n);
      });
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard::detail {

HWY_EXPORT(add_row_products);
HWY_EXPORT(tuned_gru_step);
HWY_EXPORT(tuned_lstm_step);
HWY_EXPORT(tuned_lstm_row);
HWY_EXPORT(tuned_lstm_deltas);

void tuned_lstm_row(const LstmRow& row) { HWY_DYNAMIC_DISPATCH(tuned_lstm_row)(row); }

void add_row_products(const float* h, Planes<const float> packed, Index gates, Index units,
                      Planes<float> sums, bool from_end) {
  HWY_DYNAMIC_DISPATCH(add_row_products)(h, packed, gates, units, sums, from_end);
}

void tuned_gru_step(Planes<float> sums, float* from_input, float* h, Planes<float> tape,
                    Index size) {
  HWY_DYNAMIC_DISPATCH(tuned_gru_step)(sums, from_input, h, tape, size);
}

void tuned_lstm_step(Planes<float> sums, float* h, float* c, Planes<float> tape, Index size) {
  HWY_DYNAMIC_DISPATCH(tuned_lstm_step)(sums, h, c, tape, size);
}

void tuned_lstm_deltas(Planes<float> tape, const float* dh, float* dc, Planes<float> deltas,
                       Index size) {
  HWY_DYNAMIC_DISPATCH(tuned_lstm_deltas)(tape, dh, dc, deltas, size);
}

}  // namespace switchyard::detail
#endif
