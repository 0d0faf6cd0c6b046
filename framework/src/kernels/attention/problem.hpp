#pragma once
// The operands of attention, as its kernels read them.

#include "kernels/attention/attention.hpp"
#include "kernels/dropout.hpp"

namespace switchyard::detail {

// A tensor of shape (rows, steps, heads, width). A single row stands for all.
template <class T>
struct Heads {
  explicit Heads(const Value& x)
      : data(x.as<T>()),
        width(x.shape[3]),
        stride(x.shape[2] * width),
        row_stride(x.shape[0] == 1 ? 0 : x.shape[1] * stride) {}

  T* at(Index row, Index step, Index head) const {
    return data + row * row_stride + step * stride + head * width;
  }

  T* data;
  Index width, stride, row_stride;
};

// Booleans that broadcast to (rows, heads, queries, keys).
struct AttentionMask {
  const std::uint8_t* at(Index row, Index head, Index query, Index key) const {
    return data + row * row_stride + head * head_stride + query * query_stride + key * key_stride;
  }

  const std::uint8_t* data;
  Index row_stride, head_stride, query_stride, key_stride;
};

struct Span {
  Index size() const { return end - begin; }

  Index begin, end;
};

template <class T>
class AttentionProblem {
 public:
  // `result` is the first output, and the masks end at input `end_of_masks`.
  AttentionProblem(const Kernel& k, const Value& result, int end_of_masks)
      : spec(k.attributes<AttentionSpec>()),
        query(k.in(attention_input::query)),
        key(k.in(attention_input::key)),
        value(k.in(attention_input::value)),
        rows(result.shape[0]),
        queries(result.shape[1]),
        keys(k.in(attention_input::key).shape[1]),
        heads(result.shape[2]),
        key_heads(k.in(attention_input::key).shape[2]),
        draws_(k.in(attention_input::draws)) {
    for (int i = attention_input::first_mask; i < end_of_masks; ++i) {
      const Dims strides = broadcast_strides(k.in(i).shape, {rows, heads, queries, keys});
      masks_.at(mask_count_++) = {k.in(i).as<std::uint8_t>(), strides[0], strides[1], strides[2],
                                  strides[3]};
    }
  }

  std::span<const AttentionMask> masks() const { return {masks_.data(), mask_count_}; }
  // How many query heads share a key head. They are neighbours.
  Index group() const { return heads / key_heads; }
  // The keys within reach of any of these queries.
  Span reach(Span some) const {
    const Index end = std::min(keys, some.end + spec.ahead);
    return {std::clamp<Index>(some.begin - spec.behind, 0, end), end};
  }
  bool sees(Index row, Index head, Index step, Index key_step) const {
    return key_step >= step - spec.behind && key_step <= step + spec.ahead &&
           std::ranges::all_of(masks(), [&](const AttentionMask& mask) {
             return *mask.at(row, head, step, key_step) != 0;
           });
  }
  bool sees_any(Index row, Index head, Index step) const {
    for (const AttentionMask& mask : masks()) {
      if (mask.key_stride == 0 && keys > 0 && *mask.at(row, head, step, 0) == 0) return false;
    }
    const Span near = reach({step, step + 1});
    for (Index j = near.begin; j < near.end; ++j) {
      if (sees(row, head, step, j)) return true;
    }
    return false;
  }

  bool drops() const { return !draws_.is_left_out(); }
  // The dropout of one query's weights: that of a tensor of shape (rows, heads, queries, keys).
  DropoutDraws draws(Index row, Index head, Index step) const {
    const RowDraws& own = draws_.as<RowDraws>()[draws_.shape[0] == 1 ? 0 : row];
    return {own.key(), ((own.row * heads + head) * queries + step) * keys, spec.dropout};
  }

  const AttentionSpec& spec;
  Heads<const T> query, key, value;
  Index rows, queries, keys, heads, key_heads;

 private:
  const Value& draws_;
  std::array<AttentionMask, attention_input::most_masks> masks_{};
  std::size_t mask_count_ = 0;
};

}  // namespace switchyard::detail
