#include "kernels/accumulate.hpp"
#include "kernels/recurrent/scan.hpp"

namespace switchyard::detail {
namespace {

enum BackwardWork : std::uint8_t {
  state_dh,
  state_dc,
  passed_dh,
  passed_dc,
  spare_delta,
  term,
  backward_planes
};

template <class T>
struct BackwardMemory {
  Planes<T> operands, deltas, work;
  // Each task's own sums for the kernel, the recurrent kernel and the bias; null if not wanted.
  std::array<Planes<T>, 2> totals{};
  Planes<double> bias_totals{};
};

// A delta is the gradient at a gate's sum. Those of a span of steps are kept, so that the gradients
// of the weights and the input are a few deep products.
template <class T>
class BackwardBlock : ScanBlock<T> {
  using Base = ScanBlock<T>;
  using Base::s, Base::rows, Base::size, Base::threads, Base::times;

 public:
  BackwardBlock(const Scan<T>& scan, const BackwardMemory<T>& memory, Index task,
                Threads& own_threads, Index first_row, Index row_count)
      : Base(scan, own_threads, first_row, row_count),
        operands_(memory.operands[task]),
        span_deltas_(memory.deltas.from(task * bias_count(s.spec.cell))),
        work_(memory.work.from(task * backward_planes)),
        dh_(work_[state_dh]),
        dc_(work_[state_dc]),
        kernel_total_(memory.totals[0][task]),
        recurrent_total_(memory.totals[1][task]),
        bias_total_(memory.bias_totals[task]) {}

  void run() {
    this->load_state(recurrent_input::dh, dh_);
    this->load_state(recurrent_input::dc, dc_);
    for (Index end = s.steps; end > 0; end -= s.span) {
      const Index count = std::min(s.span, end);
      const Index begin = end - count;
      for (step_ = end - 1; step_ >= begin; --step_) {
        deltas_ = span_deltas_.shifted((step_ - begin) * size);
        tape_ = tape_of(step_);
        if (this->has_output(step_)) add_output_gradient();
        undo_step();
      }
      if (kernel_total_ != nullptr) add_kernel_gradient(begin, count);
      if (recurrent_total_ != nullptr) add_recurrent_gradient(begin, count);
      if (bias_total_ != nullptr) add_bias_gradient(count);
      if (s.k.out(recurrent_input::x).size > 0) add_input_gradient(begin, count);
    }
    this->store_state(dh_, s.k.out(recurrent_input::h));
    this->store_state(dc_, s.k.out(recurrent_input::c));
  }

 private:
  Planes<T> tape_of(Index step) const { return this->tape_at(s.k.in(recurrent_input::tape), step); }

  void add_output_gradient() {
    const T* dy = s.input(recurrent_input::dy);
    for (Index row = 0; row < rows && dy != nullptr; ++row) {
      if (this->shows_state(row, step_))
        this->add_to(dh_ + row * s.units, dy + this->output_offset(row, step_), s.units);
    }
  }

  void undo_step() {
    // A masked row's gradients go round the cell.
    this->copy_masked_rows(step_, dh_, work_[passed_dh]);
    this->copy_masked_rows(step_, dc_, work_[passed_dc]);
    for (Index row = 0; row < rows; ++row) {
      if (this->is_valid(row, step_)) continue;
      std::fill_n(dh_ + row * s.units, s.units, 0);
      std::fill_n(dc_ + row * s.units, s.units, 0);
    }
    if (s.spec.cell == Cell::simple) {
      times(dh_, factor(0), deltas_[0]);
      pass_back(0, deltas_[0], dh_, false);
    } else if (s.spec.cell == Cell::lstm) {
      undo_lstm_step();
    } else {
      undo_gru_step();
    }
    this->copy_masked_rows(step_, work_[passed_dh], dh_);
    this->copy_masked_rows(step_, work_[passed_dc], dc_);
  }

  const T* factor(Index gate) const { return tape_[tape_plane::first_gate + gate]; }

  void undo_lstm_step() {
    find_lstm_deltas();
    for (Index i = 0; i < 4; ++i) {
      const Index gate = step_ % 2 == 0 ? i : 3 - i;  // For the cache, as in the forward scan.
      pass_back(gate, deltas_[gate], dh_, i > 0);
    }
  }

  void find_lstm_deltas() {
    if constexpr (std::same_as<T, float>) {
      if (s.tuned) return tuned_lstm_deltas(tape_, dh_, dc_, deltas_, size);
    }
    times(dh_, tape_[tape_plane::cell_from_output], work_[term]);
    this->add_to(dc_, work_[term], size);
    for (Index gate = 0; gate < 4; ++gate) times(gate < 3 ? dc_ : dh_, factor(gate), deltas_[gate]);
    times(dc_, tape_[tape_plane::forget], dc_);
  }

  void undo_gru_step() {
    times(dh_, factor(0), deltas_[0]);
    times(dh_, factor(2), deltas_[2]);
    times(dh_, tape_[tape_plane::update], dh_);
    if (s.spec.cell == Cell::gru_reset_after) {
      times(deltas_[2], factor(1), deltas_[1]);
      times(deltas_[2], tape_[tape_plane::reset], deltas_[3]);
      pass_back(2, deltas_[3], dh_, true);
    } else {
      pass_back(2, deltas_[2], work_[term], false);
      times(work_[term], factor(1), deltas_[1]);
      times(work_[term], tape_[tape_plane::reset], work_[term]);
      this->add_to(dh_, work_[term], size);
    }
    for (Index gate = 0; gate < 2; ++gate) pass_back(gate, deltas_[gate], dh_, true);
  }

  // From a gate's delta to the gradient of the state that it saw.
  void pass_back(Index gate, const T* delta, T* target, bool accumulate) {
    if (s.state_dropout == nullptr)
      return s.recurrent_kernel.multiply(gate, delta, rows, target, nullptr, accumulate, threads);
    s.recurrent_kernel.multiply(gate, delta, rows, work_[spare_delta], nullptr, false, threads);
    this->drop(s.state_dropout, s.units, gate, work_[spare_delta],
               accumulate ? work_[spare_delta] : target);
    if (accumulate) this->add_to(target, work_[spare_delta], size);
  }

  // Adds operands^T delta to a gate's columns of `total`.
  void add_outer_product(Index depth, Index count, const T* delta, Index gate, T* total) {
    multiply<T>({.m = depth,
                 .n = s.units,
                 .k = count * rows,
                 .a = {operands_, depth, true},
                 .b = {delta, s.units},
                 .c = total + gate * s.units,
                 .c_stride = s.gates * s.units,
                 .accumulate = true},
                s.tuned, threads);
  }

  void add_kernel_gradient(Index begin, Index count) {
    for (Index gate = 0; gate < s.gates; ++gate) {
      if (gate == 0 || s.input_dropout != nullptr)
        this->gather_input(begin, count, gate, operands_);
      add_outer_product(s.features, count, span_deltas_[gate], gate, kernel_total_);
    }
  }

  void add_recurrent_gradient(Index begin, Index count) {
    for (Index gate = 0; gate < s.gates; ++gate) {
      const bool is_reset = gate == 2 && s.spec.cell == Cell::gru;
      const bool sees_other_state = gate == 0 || is_reset || s.state_dropout != nullptr;
      for (Index step = 0; step < count && sees_other_state; ++step) {
        const Planes<T> tape = tape_of(begin + step);
        T* seen = operands_ + step * size;
        std::copy_n(tape[tape_plane::previous_h], size, seen);
        if (is_reset) times(seen, tape[tape_plane::reset], seen);
        if (s.state_dropout != nullptr) this->drop(s.state_dropout, s.units, gate, seen, seen);
      }
      const Index delta = gate == 2 && s.spec.cell == Cell::gru_reset_after ? 3 : gate;
      add_outer_product(s.units, count, span_deltas_[delta], gate, recurrent_total_);
    }
  }

  void add_bias_gradient(Index count) {
    for (Index part = 0; part < bias_count(s.spec.cell); ++part) {
      const T* delta = span_deltas_[part];
      double* total = bias_total_ + part * s.units;
      if constexpr (std::same_as<T, float>) {
        if (s.tuned) {
          sum_columns(delta, count * rows, s.units, s.units, work_[spare_delta]);
          add_to_totals(total, work_[spare_delta], s.units);
          continue;
        }
      }
      for (Index row = 0; row < count * rows; ++row)
        add_to_totals(total, delta + row * s.units, s.units);
    }
  }

  void add_input_gradient(Index begin, Index count) {
    const bool drops = s.input_dropout != nullptr;
    T* dx = s.k.out(recurrent_input::x).template as<T>();
    for (Index gate = 0; gate < s.gates; ++gate) {
      s.kernel.multiply(gate, span_deltas_[gate], count * rows, operands_, nullptr,
                        gate > 0 && !drops, threads);
      if (!drops && gate + 1 < s.gates) continue;
      for (Index step = 0; step < count; ++step) {
        T* plane = operands_ + step * rows * s.features;
        if (drops) this->drop(s.input_dropout, s.features, gate, plane, plane);
        for (Index row = 0; row < rows; ++row) {
          T* target = dx + this->position(row, begin + step) * s.features;
          if (drops && gate > 0) {
            this->add_to(target, plane + row * s.features, s.features);
          } else {
            std::copy_n(plane + row * s.features, s.features, target);
          }
        }
      }
    }
  }

  T* operands_;
  Planes<T> span_deltas_, work_;
  T* dh_;
  T* dc_;
  T* kernel_total_;
  T* recurrent_total_;
  double* bias_total_;
  Index step_ = 0;
  Planes<T> deltas_, tape_;  // Of this step.
};

template <class T>
void scan_backward(Kernel& k) {
  Scan<T> scan(k, true);
  if (k.out(recurrent_input::x).size > 0) scan.pack(scan.kernel);
  scan.pack(scan.recurrent_kernel);
  const Index span_rows = scan.span * scan.block_rows;
  BackwardMemory<T> memory{
      .operands = scan.scratch(1, span_rows * std::max(scan.features, scan.units)),
      .deltas = scan.scratch(bias_count(scan.spec.cell), span_rows * scan.units),
      .work = scan.scratch(backward_planes, scan.block_rows * scan.units)};
  for (int i = 0; i < 2; ++i) {
    const Value& gradient = k.out(recurrent_input::kernel + i);
    if (gradient.size == 0) continue;
    memory.totals[i] = scan.tasks == 1 ? Planes<T>{gradient.as<T>(), gradient.size}
                                       : scan.scratch(1, gradient.size);
    std::fill_n(memory.totals[i].data, scan.tasks * memory.totals[i].stride, 0);
  }
  const Value& dbias = k.out(recurrent_input::bias);
  if (dbias.size > 0) {
    memory.bias_totals = scan.template scratch<double>(1, dbias.size);
    std::fill_n(memory.bias_totals.data, scan.tasks * memory.bias_totals.stride, 0);
  }
  scan.for_blocks([&](Index task, Threads& threads, Index first, Index count) {
    BackwardBlock<T>(scan, memory, task, threads, first, count).run();
  });
  for (int i = 0; i < 2 && scan.tasks > 1; ++i) {
    const Value& gradient = k.out(recurrent_input::kernel + i);
    T* sums = gradient.as<T>();
    k.threads().for_ranges(gradient.size, 16 * scan.tasks, [&](Index begin, Index end) {
      std::copy(memory.totals[i][0] + begin, memory.totals[i][0] + end, sums + begin);
      for (Index task = 1; task < scan.tasks; ++task) {
        const T* terms = memory.totals[i][task];
        for (Index j = begin; j < end; ++j) sums[j] += terms[j];
      }
    });
  }
  for (Index task = 1; task < scan.tasks; ++task)
    add_to_totals(memory.bias_totals[0], memory.bias_totals[task], dbias.size);
  convert(memory.bias_totals[0], float64, dbias.data, dbias.dtype, dbias.size);
}

}  // namespace

void recurrent_backward(Kernel& k) {
  visit_real(k.in(0).dtype, [&]<class T>(T) { scan_backward<T>(k); });
}

}  // namespace switchyard::detail
