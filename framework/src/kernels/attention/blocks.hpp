#pragma once
// The tuned steps of attention, on one thread. A block of scores has a row for each key and a
// column for each query, so that a softmax never sums across a vector.

#include "core/dims.hpp"
#include "kernels/dropout.hpp"

namespace switchyard::detail::attention_blocks {

// Rows are padded to a multiple of this, which holds whole vectors on every target.
inline constexpr Index grain = 16;
inline constexpr Index most_queries = 64;
inline constexpr Index most_keys = 96;
// Of a matrix with a column for each query. An odd number of lines spreads it over the cache.
inline constexpr Index query_stride = most_queries + grain;

template <class T>
struct Rows {
  T* operator[](Index row) const { return data + row * stride; }
  operator Rows<const T>() const { return {data, stride}; }

  T* data;
  Index stride;
};

struct Size {
  Index rows, columns;
};

// to = from * factor, with the rows of `to` padded with zeros.
void transpose(Rows<const float> from, Size size, float factor, Rows<float> to);
// The same without transposing. Each row has its own factor, unless `factors` is null.
void pack(Rows<const float> from, Size size, const float* factors, Rows<float> to);
// As `pack`, but `from` is the one that is padded.
void unpack(Rows<const float> from, Size size, const float* factors, Rows<float> to);
void dot_rows(Rows<const float> a, Rows<const float> b, Size size, float* dots);

enum class Left : bool { plain, transposed };
// c = a b, or c += a b. The rows of b and c are padded.
void multiply(Rows<const float> a, Left left, Rows<const float> b, Index depth, Rows<float> c,
              Size size, bool accumulates);

// The arguments below that point to floats are blocks, or hold one value for each query. A block's
// size is (keys, queries). Scores are logarithms to base 2, and hidden ones are -infinity.

// Hides all but the columns from first + row to last + row.
void hide_outside_band(float* scores, Size size, Index first, Index last);
// Hides the scores whose `allowed` is zero.
void hide(float* scores, Size size, Rows<const float> allowed);
void booleans_to_floats(Rows<const std::uint8_t> from, Size size, Rows<float> to);
// A row of factors for each query, whose draws lie `query_step` apart. One float on each side of
// a row may be overwritten.
void draw_factors(DropoutDraws draws, Index query_step, Size size, Rows<float> to);

// One step of the online softmax: turns scores into weights under the raised `peaks`, and adds
// them to `sums`. `decays` gets the factors for what was summed before. `kept` is null or the
// dropout's factors, which the weights take after the sum.
struct RunningSoftmax {
  float *peaks, *sums, *decays;
};
void advance_softmax(float* scores, Size size, const float* kept, const RunningSoftmax& softmax);

// Turns scores into those weights again, and `slopes` from the gradients of the weights into those
// of the scores. `means` are the weighted means of the slopes.
void softmax_gradient(float* scores, float* slopes, Size size, const float* kept,
                      const float* peaks, const float* means);

}  // namespace switchyard::detail::attention_blocks
