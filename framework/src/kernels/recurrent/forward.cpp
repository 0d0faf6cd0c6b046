#include "core/memory.hpp"
#include "kernels/recurrent/scan.hpp"

namespace switchyard::detail {
namespace {

// The planes that a block keeps from step to step, or uses within one.
enum ForwardWork : std::uint8_t { state_h, state_c, old_h, old_c, dropped, spare, first_value };
constexpr int forward_planes = first_value + 4;

template <class T>
struct ForwardMemory {
  Planes<T> inputs, sums, work;
};

template <class T>
class ForwardBlock : ScanBlock<T> {
  using Base = ScanBlock<T>;
  using Base::s, Base::rows, Base::size, Base::threads, Base::times;

 public:
  ForwardBlock(const Scan<T>& scan, const ForwardMemory<T>& memory, Index task,
               Threads& own_threads, Index first_row, Index row_count)
      : Base(scan, own_threads, first_row, row_count),
        inputs_(memory.inputs[task]),
        span_sums_(memory.sums.from(task * s.gates)),
        work_(memory.work.from(task * forward_planes)),
        values_(work_.from(first_value)),
        h_(work_[state_h]),
        c_(work_[state_c]),
        bias_(s.input(recurrent_input::bias)) {}

  void run() {
    this->load_state(recurrent_input::h, h_);
    this->load_state(recurrent_input::c, c_);
    for (Index begin = 0; begin < s.steps; begin += s.span) {
      const Index count = std::min(s.span, s.steps - begin);
      project_input(begin, count);
      if (ran_as_one_row(begin, count)) continue;
      for (step_ = begin; step_ < begin + count; ++step_) {
        sums_ = span_sums_.shifted((step_ - begin) * size);
        take_step();
        if (this->has_output(step_)) write_output();
      }
    }
    this->store_state(h_, s.k.out(1));
    this->store_state(c_, s.k.out(2));
  }

 private:
  const T* bias_of(Index gate) const { return bias_ != nullptr ? bias_ + gate * s.units : nullptr; }

  void project_input(Index begin, Index count) {
    for (Index gate = 0; gate < s.gates; ++gate) {
      if (gate == 0 || s.input_dropout != nullptr) this->gather_input(begin, count, gate, inputs_);
      s.kernel.multiply(gate, inputs_, count * rows, span_sums_[gate], bias_of(gate), false,
                        threads);
    }
  }

  bool has_packed_row() const {
    return s.tuned && rows == 1 && s.state_dropout == nullptr &&
           threads.count_for(2 * s.units * s.units) == 1;
  }

  // A step of one row is so short that the calls for it would take a good part of its time.
  bool ran_as_one_row(Index begin, Index count) {
    if constexpr (std::same_as<T, float>) {
      if (s.spec.cell == Cell::lstm && has_tuned_step() && has_packed_row() && s.mask == nullptr &&
          !s.spec.keeps_tape) {
        const GateWeights<T>& weights = s.recurrent_kernel;
        tuned_lstm_row({count,
                        s.units,
                        {weights.packed, weights.packed_stride},
                        span_sums_,
                        h_,
                        c_,
                        s.k.out(0).template as<T>() + this->output_offset(0, begin),
                        s.spec.return_sequences ? s.units : 0});
        return true;
      }
    }
    return false;
  }

  void take_step() {
    if (s.spec.keeps_tape) tape_ = this->tape_at(s.k.out(3), step_);
    record(tape_plane::previous_h, h_);
    if (s.mask != nullptr) {
      this->copy_masked_rows(step_, h_, work_[old_h]);
      this->copy_masked_rows(step_, c_, work_[old_c]);
    }
    if (s.spec.cell == Cell::simple) {
      simple_step();
    } else if (s.spec.cell == Cell::lstm) {
      lstm_step();
    } else {
      gru_step();
    }
    this->copy_masked_rows(step_, work_[old_h], h_);
    this->copy_masked_rows(step_, work_[old_c], c_);
  }

  void write_output() {
    for (Index row = 0; row < rows; ++row) {
      T* y = s.k.out(0).template as<T>() + this->output_offset(row, step_);
      if (this->shows_state(row, step_)) {
        std::copy_n(h_ + row * s.units, s.units, y);
      } else {
        std::fill_n(y, s.units, 0);
      }
    }
  }

  void simple_step() {
    add_state_products(1);
    activate(*s.spec.activation, sums_[0], h_);
    if (!s.spec.keeps_tape) return;
    std::fill_n(work_[spare], size, 1);
    record_slope(tape_plane::first_gate, *s.spec.activation, work_[spare], sums_[0], h_);
  }

  void lstm_step() {
    using namespace tape_plane;
    const CellActivation& squash = *s.spec.activation;
    const CellActivation& gate = *s.spec.gate_activation;
    add_state_products(4);
    if constexpr (std::same_as<T, float>) {
      if (has_tuned_step()) return tuned_lstm_step(sums_, h_, c_, tape_, size);
    }
    for (Index i = 0; i < 4; ++i) activate(i == 2 ? squash : gate, sums_[i], values_[i]);
    const T* let_in = values_[0];
    const T* kept = values_[1];
    const T* candidate = values_[2];
    const T* let_out = values_[3];
    T* squashed = work_[spare];
    record_slope(first_gate, gate, candidate, sums_[0], let_in);
    record_slope(first_gate + 1, gate, c_, sums_[1], kept);
    record_slope(first_gate + 2, squash, let_in, sums_[2], candidate);
    record(forget, kept);
    for (Index i = 0; i < size; ++i) c_[i] = kept[i] * c_[i] + let_in[i] * candidate[i];
    activate(squash, c_, squashed);
    record_slope(first_gate + 3, gate, squashed, sums_[3], let_out);
    record_slope(cell_from_output, squash, let_out, c_, squashed);
    times(let_out, squashed, h_);
  }

  bool has_tuned_step() const {
    return s.tuned && s.spec.activation->tuned == FusedActivation::tanh &&
           s.spec.gate_activation->tuned == FusedActivation::sigmoid;
  }

  // The candidate's part from the input steps aside, so that all three products are made together.
  void gru_step_in_one_pass() {
    float* from_input = work_[spare];
    std::copy_n(sums_[2], size, from_input);
    if (bias_ == nullptr) std::fill_n(sums_[2], size, 0);
    for (Index row = 0; row < rows && bias_ != nullptr; ++row)
      std::copy_n(bias_of(3), s.units, sums_[2] + row * s.units);
    add_state_products(3);
    tuned_gru_step(sums_, from_input, h_, tape_, size);
  }

  void gru_step() {
    using namespace tape_plane;
    if constexpr (std::same_as<T, float>) {
      if (s.spec.cell == Cell::gru_reset_after && has_tuned_step()) return gru_step_in_one_pass();
    }
    const CellActivation& gate = *s.spec.gate_activation;
    add_state_products(2);
    for (Index i = 0; i < 2; ++i) activate(gate, sums_[i], values_[i]);
    const T* kept = values_[0];
    const T* recalled = values_[1];
    T* candidate = values_[2];
    T* term = work_[spare];
    if (s.spec.cell == Cell::gru_reset_after) {
      s.recurrent_kernel.multiply(2, seen_by(2, h_), rows, term, bias_of(3), false, threads);
      record_slope(first_gate + 1, gate, term, sums_[1], recalled);
      times(recalled, term, term);
      this->add_to(sums_[2], term, size);
    } else {
      record_slope(first_gate + 1, gate, h_, sums_[1], recalled);
      times(recalled, h_, term);
      s.recurrent_kernel.multiply(2, seen_by(2, term), rows, sums_[2], nullptr, true, threads);
    }
    activate(*s.spec.activation, sums_[2], candidate);
    if (s.spec.keeps_tape) {
      for (Index i = 0; i < size; ++i) term[i] = h_[i] - candidate[i];
      record_slope(first_gate, gate, term, sums_[0], kept);
      for (Index i = 0; i < size; ++i) term[i] = 1 - kept[i];
      record_slope(first_gate + 2, *s.spec.activation, term, sums_[2], candidate);
      record(update, kept);
      record(reset, recalled);
    }
    for (Index i = 0; i < size; ++i) h_[i] = kept[i] * h_[i] + (1 - kept[i]) * candidate[i];
  }

  const T* seen_by(Index gate, const T* state) {
    if (s.state_dropout == nullptr) return state;
    this->drop(s.state_dropout, s.units, gate, state, work_[dropped]);
    return work_[dropped];
  }

  void add_state_products(Index gates) {
    // Going back and forth starts each step on the weights that the cache still holds.
    const bool from_end = step_ % 2 != 0;
    if constexpr (std::same_as<T, float>) {
      const GateWeights<T>& weights = s.recurrent_kernel;
      if (gates > 1 && has_packed_row())
        return add_row_products(h_, {weights.packed, weights.packed_stride}, gates, s.units, sums_,
                                from_end);
    }
    for (Index i = 0; i < gates; ++i) {
      const Index gate = from_end ? gates - 1 - i : i;
      s.recurrent_kernel.multiply(gate, seen_by(gate, h_), rows, sums_[gate], nullptr, true,
                                  threads);
    }
  }

  void activate(const CellActivation& activation, const T* x, T* y) const {
    if constexpr (std::same_as<T, float>) {
      if (s.tuned && activation.tuned)
        return map_unary(unary_math_of(*activation.tuned), x, y, size);
    }
    for (Index i = 0; i < size; ++i) y[i] = static_cast<T>(activation.value(x[i]));
  }

  void record(Index plane, const T* values) const {
    if (s.spec.keeps_tape) std::copy_n(values, size, tape_[plane]);
  }

  // Records `factor` times the slope of the activation that took `x` to `y`.
  void record_slope(Index plane, const CellActivation& activation, const T* factor, const T* x,
                    [[maybe_unused]] const T* y) const {
    if (!s.spec.keeps_tape) return;
    T* target = tape_[plane];
    if constexpr (std::same_as<T, float>) {
      if (s.tuned && activation.tuned)
        return map_binary(gradient_math_of(*activation.tuned), factor, y, target, size);
    }
    for (Index i = 0; i < size; ++i) target[i] = factor[i] * static_cast<T>(activation.slope(x[i]));
  }

  T* inputs_;
  Planes<T> span_sums_, work_, values_;
  T* h_;
  T* c_;
  const T* bias_;
  Index step_ = 0;
  Planes<T> sums_, tape_;  // Of this step.
};

template <class T>
void scan_forward(Kernel& k) {
  Scan<T> scan(k, false);
  if (const auto* packed = static_cast<const T*>(k.prepared())) {
    scan.kernel.use_packed(packed);
    scan.recurrent_kernel.use_packed(packed + scan.kernel.packed_floats());
  } else {
    scan.pack(scan.kernel);
    scan.pack(scan.recurrent_kernel);
  }
  if (scan.steps == 0) zero_bytes(k.out(0).data, k.out(0).bytes());
  const Index span_rows = scan.span * scan.block_rows;
  const ForwardMemory<T> memory{.inputs = scan.scratch(1, span_rows * scan.features),
                                .sums = scan.scratch(scan.gates, span_rows * scan.units),
                                .work = scan.scratch(forward_planes, scan.block_rows * scan.units)};
  scan.for_blocks([&](Index task, Threads& threads, Index first, Index count) {
    ForwardBlock<T>(scan, memory, task, threads, first, count).run();
  });
}

}  // namespace

void recurrent_forward(Kernel& k) {
  visit_real(k.in(0).dtype, [&]<class T>(T) { scan_forward<T>(k); });
}

std::shared_ptr<const void> pack_recurrent_weights(Cell cell, const Array& kernel,
                                                   const Array& recurrent_kernel) {
  const Index gates = gate_count(cell);
  std::vector<GateWeights<float>> both;
  for (const Array* weights : {&kernel, &recurrent_kernel}) {
    const Dims shape(weights->shape());
    both.push_back({weights->values<float>().data(), shape[0], gates, shape[1] / gates});
  }
  std::shared_ptr<void> packed =
      allocate((both[0].packed_floats() + both[1].packed_floats()) * bytes_of(float32));
  both[0].pack(static_cast<float*>(packed.get()));
  both[1].pack(static_cast<float*>(packed.get()) + both[0].packed_floats());
  return packed;
}

}  // namespace switchyard::detail
