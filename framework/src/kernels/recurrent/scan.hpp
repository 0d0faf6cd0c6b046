#pragma once
// What the forward and the backward scan share. Rows never meet, so each thread takes blocks of
// rows through all steps with no barrier. Each gate has its own (rows, units) plane, which makes
// the work between products flat loops, whatever the number of units.

#include "kernels/product.hpp"
#include "kernels/recurrent/recurrent.hpp"
#include "kernels/recurrent/tuned_steps.hpp"

namespace switchyard::detail {

// A (depth, gates * units) matrix as one matrix for each gate, read as it is or transposed.
template <class T>
struct GateWeights {
  const T* values;
  Index depth, gates, units;
  bool transposed = false;
  const T* packed = nullptr;
  Index packed_stride = 0;

  Index k() const { return transposed ? units : depth; }
  Index n() const { return transposed ? depth : units; }
  Matrix<T> matrix(Index gate) const { return {values + gate * units, gates * units, transposed}; }
  Index packed_floats() const { return gates * packed_size(k(), n()); }

  void use_packed(const T* memory) {
    packed = memory;
    packed_stride = packed_size(k(), n());
  }
  void pack(T* memory) {
    use_packed(memory);
    for (Index gate = 0; gate < gates; ++gate)
      pack_matrix(matrix(gate), k(), n(), memory + gate * packed_stride);
  }

  // c = a w + bias, or c += a w, for `m` rows.
  void multiply(Index gate, const T* a, Index m, T* c, const T* bias, bool accumulate,
                Threads& threads) const {
    detail::multiply<T>({.m = m,
                         .n = n(),
                         .k = k(),
                         .a = {a, k()},
                         .b = packed != nullptr ? Matrix<T>{} : matrix(gate),
                         .c = c,
                         .c_stride = n(),
                         .bias = bias,
                         .accumulate = accumulate,
                         .packed_b = packed != nullptr ? packed + gate * packed_stride : nullptr},
                        packed != nullptr, threads);
  }
};

// One call's sizes, inputs and division of work.
template <class T>
struct Scan {
  // Enough rows to fill the product's tiles, and few enough for a step to stay in the cache.
  static constexpr Index most_block_rows = 48;
  // Products that do not wait on the state take many steps at once, up to this many rows in all.
  static constexpr Index most_span_rows = 192;
  static constexpr Index least_task_rows = 4;

  Scan(Kernel& given, bool transposed)
      : k(given),
        spec(k.attributes<RecurrentSpec>()),
        rows(k.in(0).shape[0]),
        steps(k.in(0).shape[1]),
        features(k.in(0).shape[2]),
        units(k.in(recurrent_input::recurrent_kernel).shape[0]),
        gates(gate_count(spec.cell)),
        tuned(k.tuned_float()),
        tasks(std::clamp<Index>(
            ceil_div(rows, least_task_rows), 1,
            k.threads().count_for(2 * rows * steps * (features + units) * gates * units))),
        block_rows(std::clamp<Index>(ceil_div(rows, tasks), 1, most_block_rows)),
        span(std::clamp<Index>(steps, 1, most_span_rows / block_rows)),
        mask(input<bool>(recurrent_input::mask)),
        input_dropout(input(recurrent_input::input_dropout)),
        state_dropout(input(recurrent_input::state_dropout)),
        kernel{input(recurrent_input::kernel), features, gates, units, transposed},
        recurrent_kernel{input(recurrent_input::recurrent_kernel), units, gates, units,
                         transposed} {}

  // Null if it is left out.
  template <class U = T>
  const U* input(int place) const {
    return k.in(place).template as<U>();
  }
  void pack(GateWeights<T>& weights) const {
    if constexpr (std::same_as<T, float>) {
      if (tuned) weights.pack(k.scratch<T>(weights.packed_floats()));
    }
  }
  // `count` planes for each task, each starting on a cache line.
  template <class U = T>
  Planes<U> scratch(Index count, Index size) const {
    // The extra line keeps planes of a round size off the same sets of the cache.
    const Index stride = round_up(size, 16) + 16;
    return {k.scratch<U>(tasks * count * stride), stride};
  }

  // Calls body(task, its threads, first row, count of rows) for each block.
  template <class Body>
  void for_blocks(const Body& body) const {
    k.threads().for_each(tasks, [&](Index task, int lane) {
      Threads& threads = tasks == 1 ? k.threads() : k.threads().lane(lane);
      const Index end = rows * (task + 1) / tasks;
      Index first = rows * task / tasks;
      for (Index left = ceil_div(end - first, block_rows); left > 0; --left) {
        const Index count = (end - first) / left;
        body(task, threads, first, count);
        first += count;
      }
    });
  }

  Kernel& k;
  RecurrentSpec spec;
  Index rows, steps, features, units, gates;
  bool tuned;
  Index tasks, block_rows, span;
  const bool* mask;
  const T* input_dropout;
  const T* state_dropout;
  GateWeights<T> kernel, recurrent_kernel;
};

// Some rows on their way through the steps. Steps count in the order in which they are taken.
template <class T>
class ScanBlock {
 protected:
  ScanBlock(const Scan<T>& scan, Threads& own_threads, Index first_row, Index row_count)
      : s(scan), first(first_row), rows(row_count), size(rows * s.units), threads(own_threads) {
    for (Index row = 0; row < rows; ++row) {
      Index& step = first_valid_[row];
      while (step < s.steps && !is_valid(row, step)) ++step;
    }
  }

  // Where a row's step is among all (row, time) pairs of the input.
  Index position(Index row, Index step) const {
    return (first + row) * s.steps + (s.spec.go_backwards ? s.steps - 1 - step : step);
  }
  bool is_valid(Index row, Index step) const {
    return s.mask == nullptr || s.mask[position(row, step)];
  }
  bool has_output(Index step) const { return s.spec.return_sequences || step + 1 == s.steps; }
  Index output_offset(Index row, Index step) const {
    return (s.spec.return_sequences ? (first + row) * s.steps + step : first + row) * s.units;
  }
  // Whether the output is the state, and not zeros.
  bool shows_state(Index row, Index step) const {
    return s.spec.zero_output_for_mask ? is_valid(row, step) : step >= first_valid_[row];
  }
  Planes<T> tape_at(const Value& tape, Index step) const {
    return {tape.as<T>() + (step * tape_planes(s.spec.cell) * s.rows + first) * s.units,
            s.rows * s.units};
  }

  void load_state(int place, T* state) const {
    const T* given = s.input(place);
    if (given == nullptr) return zero_bytes(state, size * sizeof(T));
    std::copy_n(given + first * s.units, size, state);
  }
  void store_state(const T* state, const Value& output) const {
    if (output.size > 0) std::copy_n(state, size, output.as<T>() + first * s.units);
  }
  void copy_masked_rows(Index step, const T* source, T* target) const {
    for (Index row = 0; row < rows && s.mask != nullptr; ++row) {
      if (!is_valid(row, step))
        std::copy_n(source + row * s.units, s.units, target + row * s.units);
    }
  }

  // Copies `count` steps of the input as `gate` sees it into (count, rows, features).
  void gather_input(Index begin, Index count, Index gate, T* target) const {
    const T* x = s.input(recurrent_input::x);
    if (rows == 1 && !s.spec.go_backwards && s.input_dropout == nullptr) {
      std::copy_n(x + position(0, begin) * s.features, count * s.features, target);
      return;
    }
    for (Index step = 0; step < count; ++step) {
      T* plane = target + step * rows * s.features;
      for (Index row = 0; row < rows; ++row) {
        std::copy_n(x + position(row, begin + step) * s.features, s.features,
                    plane + row * s.features);
      }
      if (s.input_dropout != nullptr) drop(s.input_dropout, s.features, gate, plane, plane);
    }
  }
  // Multiplies a (rows, width) plane by a gate's dropout factors.
  void drop(const T* factors, Index width, Index gate, const T* x, T* y) const {
    for (Index row = 0; row < rows; ++row) {
      map(Math::multiply, x + row * width, factors + ((first + row) * s.gates + gate) * width,
          y + row * width, width);
    }
  }

  // `math` is add or multiply.
  void map(Math math, const T* a, const T* b, T* y, Index count) const {
    if constexpr (std::same_as<T, float>) {
      if (s.tuned) return map_binary(math, a, b, y, count);
    }
    for (Index i = 0; i < count; ++i) y[i] = math == Math::add ? a[i] + b[i] : a[i] * b[i];
  }
  void times(const T* a, const T* b, T* y) const { map(Math::multiply, a, b, y, size); }
  void add_to(T* sums, const T* terms, Index count) const {
    map(Math::add, sums, terms, sums, count);
  }

  const Scan<T>& s;
  Index first, rows;
  Index size;  // Of a plane.
  Threads& threads;

 private:
  std::array<Index, Scan<T>::most_block_rows> first_valid_{};
};

}  // namespace switchyard::detail
