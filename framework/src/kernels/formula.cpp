#include "kernels/formula.hpp"

#include <numeric>
#include <utility>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/formula.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "kernels/simd-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {

// Each of these may write up to a vector past `count`.
void copy_floats(const float* from, bool is_repeated, float* to, Index count) {
  if (is_repeated) {
    for (Index i = 0; i < count; i += lanes) store(splat(*from), to + i);
  } else {
    for_vectors(count, [&](Index i, Index n) HWY_ATTR { store(load(from + i, n), to + i); });
  }
}

void widen_bytes(const std::uint8_t* from, bool is_repeated, float* to, Index count) {
  if (is_repeated) {
    std::fill_n(to, count, *from);
  } else {
    for (Index i = 0; i < count; ++i) to[i] = from[i];
  }
}

void narrow_truths(const float* from, std::uint8_t* to, Index count) {
  for (Index i = 0; i < count; ++i) to[i] = from[i] != 0 ? 1 : 0;
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard::detail {

HWY_EXPORT(copy_floats);
HWY_EXPORT(widen_bytes);
HWY_EXPORT(narrow_truths);

std::optional<Bounds> Formula::as_bounds() const {
  const int first_result = inputs + static_cast<int>(literals.size());
  Bounds bounds;
  int last = 0;
  for (int i = 0; i < std::ssize(instructions); last = first_result + i++) {
    const auto [math, operands] = instructions[i];
    const bool has_limit = math == Math::maximum || math == Math::minimum;
    if (inputs != 1 || operands[0] != last || (math != Math::relu && !has_limit)) return {};
    if (has_limit && (operands[1] < inputs || operands[1] >= first_result)) return {};
    const float limit = has_limit ? literals[operands[1] - inputs].copies[0] : 0;
    if (std::isnan(limit) || limit < bounds.low || limit > bounds.high) return {};
    (math == Math::minimum ? bounds.high : bounds.low) = limit;
  }
  return bounds;
}

// One thread's working memory. An input that cannot be read where it is gets a copy here.
class BoundFormula::Tiles {
 public:
  explicit Tiles(const BoundFormula& bound) : bound_(bound), formula_(bound.formula_) {
    const Index room = std::ssize(memory_) / (formula_.inputs + formula_.buffers);
    pitch_ = room / widest_vector * widest_vector;
    length_ = pitch_ - widest_vector;
    // Tiles of whole rows all see the same copy of an input that has one row.
    if (bound.loop_) {
      const Index period = std::lcm(bound.loop_->columns(), widest_vector);
      if (period <= length_) length_ -= length_ % period;
    }
    copied_from_.fill(none);
    for (std::size_t i = 0; i < formula_.literals.size(); ++i)
      terms_[formula_.inputs + i] = {formula_.literals[i].copies.data(), true};
  }

  void run(Index begin, Index end) {
    while (begin < end) {
      const Index left = end - begin;
      const Index count = left < widest_vector ? left : std::min(length_, left & -widest_vector);
      run_tile(begin, count);
      begin += count;
    }
  }

 private:
  static constexpr Index none = -1;

  float* buffer(int number) { return memory_.data() + number * pitch_; }

  void run_tile(Index first, Index count) {
    const Value& y = bound_.output_;
    for (int i = 0; i < formula_.inputs; ++i) terms_[i] = read(i, first, count);
    const bool writes_in_place = count >= widest_vector && y.dtype == float32;
    Stream* results = terms_.data() + formula_.inputs + formula_.literals.size();
    const Index whole = std::max(count, widest_vector);
    float* result = nullptr;
    for (const Formula::Sweep& sweep : formula_.sweeps) {
      const bool is_last = &sweep == &formula_.sweeps.back();
      result = is_last && writes_in_place ? y.as<float>() + first
                                          : buffer(formula_.inputs + sweep.buffer);
      const Math math = sweep.instruction.math;
      const auto [a, b, c] = sweep.instruction.operands;
      if (sweep.surround) {
        map_surrounded(math, *sweep.surround, terms_[a], terms_[b], result, whole);
      } else {
        map_streams(math, terms_[a], terms_[b], terms_[c], result, whole);
      }
      results[sweep.result] = {result, false};
    }
    if (y.dtype != float32) {
      HWY_DYNAMIC_DISPATCH(narrow_truths)(result, y.as<std::uint8_t>() + first, count);
    } else if (!writes_in_place) {
      std::copy_n(result, count, y.as<float>() + first);
    }
  }

  Stream read(int input, Index first, Index count) {
    const Value& x = *bound_.inputs_[input];
    if (x.size == 1) {
      if (std::exchange(copied_from_[input], 0) == none)
        copy(x, 0, true, buffer(input), widest_vector);
      return {buffer(input), true};
    }
    if (x.size != bound_.output_.size) return read_broadcast(input, first, count);
    if (x.dtype == float32 && count >= widest_vector) return {x.as<float>() + first, false};
    return copy_run(input, first, false, count);
  }

  Stream copy_run(int input, Index offset, bool is_repeated, Index count) {
    copied_from_[input] = none;
    if (count < widest_vector) std::fill_n(buffer(input), widest_vector, 0.F);
    copy(*bound_.inputs_[input], offset, is_repeated, buffer(input),
         is_repeated ? widest_vector : count);
    return {buffer(input), is_repeated};
  }

  Stream read_broadcast(int input, Index first, Index count) {
    const Value& x = *bound_.inputs_[input];
    const auto& loop = *bound_.loop_;
    const Index columns = loop.columns();
    const Index column_stride = loop.column_stride(input);
    Index column = first % columns;
    Index row = first / columns % loop.rows();
    Index plane = first / columns / loop.rows();
    Index start = loop.plane_offsets(plane)[input];
    const auto offset = [&] {
      return start + row * loop.row_stride(input) + column * column_stride;
    };
    if (column + count <= columns) {
      if (x.dtype == float32 && column_stride == 1 && count >= widest_vector)
        return {x.as<float>() + offset(), false};
      return copy_run(input, offset(), column_stride == 0, count);
    }
    const bool is_periodic = loop.row_stride(input) == 0 && count == length_ &&
                             row * columns + column + count <= loop.rows() * columns;
    const Index key = is_periodic ? offset() : none;
    if (std::exchange(copied_from_[input], key) == key && is_periodic)
      return {buffer(input), false};
    if (count < widest_vector) std::fill_n(buffer(input), widest_vector, 0.F);
    for (Index done = 0; done < count; column = 0) {
      const Index part = std::min(count - done, columns - column);
      copy(x, offset(), column_stride == 0, buffer(input) + done, part);
      done += part;
      if (++row < loop.rows()) continue;
      row = 0;
      start = loop.plane_offsets(++plane)[input];
    }
    return {buffer(input), false};
  }

  static void copy(const Value& x, Index offset, bool is_repeated, float* to, Index count) {
    if (x.dtype == float32) {
      HWY_DYNAMIC_DISPATCH(copy_floats)(x.as<float>() + offset, is_repeated, to, count);
    } else {
      HWY_DYNAMIC_DISPATCH(widen_bytes)(x.as<std::uint8_t>() + offset, is_repeated, to, count);
    }
  }

  // As much as a small stack allows.
  alignas(cache_line) std::array<float, 1664> memory_;
  static_assert(sizeof(memory_) >= Formula::most_terms * 2 * widest_vector * sizeof(float));
  const BoundFormula& bound_;
  const Formula& formula_;
  Index pitch_, length_;
  std::array<Stream, Formula::most_terms> terms_;
  std::array<Index, Formula::most_inputs>
      copied_from_;  // Where a copy that may serve again starts.
};

BoundFormula::BoundFormula(const Formula& formula, std::span<Value* const> inputs,
                           const Value& output)
    : formula_(formula), inputs_(inputs), output_(output) {
  const auto is_plain = [&](const Value* x) { return x->size == 1 || x->size == output.size; };
  if (std::ranges::all_of(inputs, is_plain)) return;
  std::array<Dims, Formula::most_inputs> strides;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    strides[i] = broadcast_strides(inputs[i]->shape, output.shape);
  loop_.emplace(output.shape, strides);
}

void BoundFormula::run(Threads& threads) const {
  const Index work = 16 + 8 * std::ssize(formula_.instructions);
  threads.for_ranges(
      output_.size, work, [&](Index begin, Index end) { Tiles(*this).run(begin, end); },
      cache_line);
}

void BoundFormula::finish(const Region& region, float* y, Index stride) const {
  Tiles tiles(*this);
  const Index first = y - output_.as<float>();
  if (region.columns == stride) return tiles.run(first, first + region.rows * stride);
  for (Index row = 0; row < region.rows; ++row)
    tiles.run(first + row * stride, first + row * stride + region.columns);
}

}  // namespace switchyard::detail
#endif
