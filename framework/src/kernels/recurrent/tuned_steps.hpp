#pragma once
// The parts of a recurrent step that gain from being one pass, on Highway.

#include "kernels/recurrent/planes.hpp"

namespace switchyard::detail {

// Adds h times each of 2 to 4 packed (units, units) matrices to that gate's sums. One row against
// one matrix has too few sums to hide the latency of their additions.
void add_row_products(const float* h, Planes<const float> packed, Index gates, Index units,
                      Planes<float> sums, bool from_end);

// A GRU's step with tanh and sigmoid that resets after the product. The candidate's sums hold only
// the state's part; the rest is `from_input`, which is overwritten. The tape may be null.
void tuned_gru_step(Planes<float> sums, float* from_input, float* h, Planes<float> tape,
                    Index size);

// An LSTM's step with tanh and sigmoid, from the gates' sums. The tape may be null.
void tuned_lstm_step(Planes<float> sums, float* h, float* c, Planes<float> tape, Index size);
// Many such steps of a single row, with their products, and no tape.
struct LstmRow {
  Index steps, units;
  Planes<const float> packed;  // The recurrent kernel.
  Planes<float> sums;          // From the input, step after step. They are overwritten.
  float *h, *c, *y;
  Index y_stride;
};
void tuned_lstm_row(const LstmRow& row);
// The reverse, for any activations: writes the deltas and takes dc one step back.
void tuned_lstm_deltas(Planes<float> tape, const float* dh, float* dc, Planes<float> deltas,
                       Index size);

}  // namespace switchyard::detail
