#include "kernels/attention/cached.hpp"

#include <cmath>
#include <numbers>

#include "kernels/attention/blocks.hpp"
#include "kernels/attention/problem.hpp"
#include "kernels/vector_math.hpp"

namespace switchyard::detail {
namespace {

namespace blocks = attention_blocks;
namespace cached_input = cached_attention_input;

// One head of the queries of one line.
struct QueryHead {
  Index line, head;
};

// The operands. Positions count from the start of the stream, and steps from that of the piece.
template <class T>
class Cache {
 public:
  explicit Cache(const Kernel& k)
      : spec(k.attributes<CachedAttentionSpec>()),
        query(k.in(cached_input::query)),
        result(k.out(0)),
        lines(k.out(0).shape[0]),
        steps(k.out(0).shape[1]),
        heads(k.out(0).shape[2]),
        group_(heads / k.in(cached_input::key).shape[2]),
        keys_(k, spec.first_ring, k.in(cached_input::row_ids)),
        values_(k, spec.first_ring + 1, k.in(cached_input::row_ids)),
        key_masks_(k, spec.first_ring + 2, k.in(cached_input::row_ids)),
        query_mask_(k.in(cached_input::query_mask)),
        key_mask_(k.in(cached_input::key_mask)) {
    for (Index line = 0; line < lines && !spec.has_window(); ++line) {
      require(start(line) + steps <= spec.max_history,
              "the stream would have {} steps, but max_history is {}", start(line) + steps,
              spec.max_history);
    }
    append(keys_, Heads<const T>(k.in(cached_input::key)));
    append(values_, Heads<const T>(k.in(cached_input::value)));
    if (masks_keys()) {
      for (Index line = 0; line < lines; ++line)
        key_masks_.append(line, as_bytes(key_mask_.data) + line * steps * heads, steps);
      key_masks_.advance(steps);
    }
    if (spec.attention.blind_queries_average && (masks_keys() || !query_mask_.is_left_out()))
      refuse_blind_queries();
  }

  Index start(Index line) const { return keys_.start(line); }
  // The positions within reach of any of these steps.
  Span reach(Index line, Span some) const {
    return {std::max<Index>(start(line) + some.begin - spec.attention.behind, 0),
            start(line) + some.end};
  }
  // Calls visit(positions) on parts of `whole` that are short and lie side by side.
  template <class Visit>
  void for_parts(Span whole, Index most, const Visit& visit) const {
    for (Index begin = whole.begin; begin < whole.end;) {
      const Index count = keys_.run_from(begin, std::min(most, whole.end - begin));
      visit(Span{begin, begin + count});
      begin += count;
    }
  }
  blocks::Rows<const T> keys(QueryHead own, Index position) const {
    return entries(keys_, own, position);
  }
  blocks::Rows<const T> values(QueryHead own, Index position) const {
    return entries(values_, own, position);
  }
  bool masks_keys() const { return !key_mask_.is_left_out(); }
  bool shows(QueryHead own, Index position) const {
    return !masks_keys() || key_masks_.at(own.line, 0, position)[own.head] != std::byte{0};
  }
  bool asks(QueryHead own, Index step) const {
    return query_mask_.is_left_out() ||
           query_mask_.as<bool>()[(own.line * steps + step) * heads + own.head];
  }
  bool sees_any(QueryHead own, Index step) const {
    const Span near = reach(own.line, {step, step + 1});
    for (Index position = near.end - 1; position >= near.begin && asks(own, step); --position) {
      if (shows(own, position)) return true;
    }
    return false;
  }

  const CachedAttentionSpec& spec;
  Heads<const T> query;
  Heads<T> result;
  Index lines, steps, heads;

 private:
  blocks::Rows<const T> entries(const RingLines& ring, QueryHead own, Index position) const {
    return {reinterpret_cast<const T*>(ring.at(own.line, own.head / group_, position)),
            ring.shape().entry_bytes / Index{sizeof(T)}};
  }

  void append(const RingLines& ring, const Heads<const T>& x) const {
    const Index entry_bytes = cached_entry_bytes(x.width, dtype_of<T>);
    ring.check(lines, entry_bytes);
    for (Index line = 0; line < lines; ++line) {
      for (Index head = 0; head < ring.shape().planes; ++head) {
        for (Index step = 0; step < steps; ++step) {
          auto* entry = reinterpret_cast<T*>(ring.at(line, head, start(line) + step));
          std::fill(std::copy_n(x.at(line, step, head), x.width, entry),
                    entry + entry_bytes / Index{sizeof(T)}, T{0});
        }
      }
    }
    ring.advance(steps);
  }

  void refuse_blind_queries() const {
    for (Index i = 0; i < lines * heads; ++i) {
      for (Index step = 0; step < steps; ++step) {
        require(sees_any({i / heads, i % heads}, step),
                "step {} is masked, and predict gives such a step the mean of all values, later "
                "ones too; leave the padding out of a stream",
                start(i / heads) + step);
      }
    }
  }

  Index group_;
  RingLines keys_, values_, key_masks_;
  const Value &query_mask_, &key_mask_;
};

// The reference, with an online softmax over single keys.
template <class T>
void attend_generally(const Cache<T>& cache, QueryHead own, Index step) {
  const T* query = cache.query.at(own.line, step, own.head);
  const std::span y(cache.result.at(own.line, step, own.head), cache.result.width);
  std::ranges::fill(y, T{0});
  double peak = std::numeric_limits<double>::lowest();
  double sum = 0;
  const Span near = cache.reach(own.line, {step, step + 1});
  for (Index position = near.begin; position < near.end && cache.asks(own, step); ++position) {
    if (!cache.shows(own, position)) continue;
    double score = 0;
    for (Index i = 0; i < cache.query.width; ++i)
      score += static_cast<double>(query[i]) * cache.keys(own, position).data[i];
    score *= cache.spec.attention.scale;
    const double raised = std::max(score, peak);
    const double before = sum * std::exp(peak - raised);
    const double weight = std::exp(score - raised);
    peak = raised;
    sum = before + weight;
    for (Index i = 0; i < std::ssize(y); ++i)
      y[i] = static_cast<T>((y[i] * before + weight * cache.values(own, position).data[i]) / sum);
  }
}

// The tuned kernels of one lane. Both read the keys and the values where they are.
class CachedAttender {
 public:
  static Index floats(const Cache<float>& cache) {
    return (blocks::most_keys + cache.query.width) * blocks::query_stride +
           blocks::most_queries * (round_up(cache.result.width, blocks::grain) + 3);
  }

  CachedAttender(const Cache<float>& cache, QueryHead own, float* memory)
      : cache_(cache),
        own_(own),
        scores_{memory, blocks::query_stride},
        queries_{scores_[blocks::most_keys], blocks::query_stride},
        sums_{queries_[cache.query.width], round_up(cache.result.width, blocks::grain)},
        softmax_{sums_[blocks::most_queries], sums_[blocks::most_queries] + blocks::most_queries,
                 sums_[blocks::most_queries] + 2 * blocks::most_queries} {}

  void run() {
    // A block's vectors lie along the queries, so few of those would leave most lanes idle.
    constexpr Index least_for_a_block = 6;
    for (Index step = 0; step < cache_.steps;) {
      const Index left = cache_.steps - step;
      const Index count = left < least_for_a_block ? 1 : std::min(left, blocks::most_queries);
      count == 1 ? attend_singly(step) : attend_in_block({step, step + count});
      step += count;
    }
  }

 private:
  static constexpr float hidden = -std::numeric_limits<float>::infinity();

  void attend_singly(Index step) {
    const Index width = cache_.result.width;
    const float* query = cache_.query.at(own_.line, step, own_.head);
    const auto scale = static_cast<float>(cache_.spec.attention.scale);
    for (Index i = 0; i < cache_.query.width; ++i) queries_.data[i] = query[i] * scale;
    float* y = cache_.result.at(own_.line, step, own_.head);
    std::fill_n(y, width, 0.0F);
    if (!cache_.asks(own_, step)) return;
    float* scores = scores_.data;
    float log_total = hidden;
    constexpr Index most_at_once = 512;
    cache_.for_parts(cache_.reach(own_.line, {step, step + 1}), most_at_once, [&](Span part) {
      const Index count = part.size();
      blocks::dot_rows(cache_.keys(own_, part.begin), {queries_.data, 0},
                       {count, cache_.query.width}, scores);
      for (Index i = 0; i < count && cache_.masks_keys(); ++i)
        scores[i] = cache_.shows(own_, part.begin + i) ? scores[i] : hidden;
      if (std::all_of(scores, scores + count, [](float score) { return score == hidden; })) return;
      float* weights = scores + most_at_once;
      float log_sum = 0;
      softmax_rows(scores, 1, count, weights, &log_sum);
      blocks::multiply({weights, 0}, blocks::Left::plain, cache_.values(own_, part.begin), count,
                       sums_, {1, width}, false);
      const float share = 1 / (1 + std::exp(log_total - log_sum));
      for (Index i = 0; i < width; ++i) y[i] += share * (sums_.data[i] - y[i]);
      log_total =
          std::max(log_total, log_sum) + std::log1p(std::exp(-std::abs(log_total - log_sum)));
    });
  }

  void attend_in_block(Span block) {
    const blocks::Size size{block.size(), cache_.result.width};
    blocks::transpose({cache_.query.at(own_.line, block.begin, own_.head), cache_.query.stride},
                      {block.size(), cache_.query.width},
                      static_cast<float>(cache_.spec.attention.scale * std::numbers::log2e),
                      queries_);
    std::fill_n(softmax_.peaks, blocks::most_queries, std::numeric_limits<float>::lowest());
    std::fill_n(softmax_.sums, blocks::most_queries, 0.0F);
    const Span near = cache_.reach(own_.line, block);
    cache_.for_parts(near, blocks::most_keys, [&](Span part) {
      const blocks::Size scored{part.size(), block.size()};
      blocks::multiply(cache_.keys(own_, part.begin), blocks::Left::plain, queries_,
                       cache_.query.width, scores_, scored, false);
      const Index offset = part.begin - cache_.start(own_.line) - block.begin;
      blocks::hide_outside_band(scores_.data, scored, offset,
                                offset + cache_.spec.attention.behind);
      for (Index i = 0; i < part.size(); ++i) {
        if (!cache_.shows(own_, part.begin + i))
          std::fill_n(scores_[i], blocks::most_queries, hidden);
      }
      blocks::advance_softmax(scores_.data, scored, nullptr, softmax_);
      const bool is_first = part.begin == near.begin;
      if (!is_first) blocks::pack(sums_, size, softmax_.decays, sums_);
      blocks::multiply(scores_, blocks::Left::transposed, cache_.values(own_, part.begin),
                       part.size(), sums_, size, !is_first);
    });
    float* inverses = softmax_.decays;
    for (Index i = 0; i < block.size(); ++i)
      inverses[i] = cache_.sees_any(own_, block.begin + i) ? 1 / softmax_.sums[i] : 0;
    blocks::unpack(sums_, size, inverses,
                   {cache_.result.at(own_.line, block.begin, own_.head), cache_.result.stride});
  }

  const Cache<float>& cache_;
  QueryHead own_;
  blocks::Rows<float> scores_, queries_, sums_;
  blocks::RunningSoftmax softmax_;
};

void attend_tuned(Kernel& k) {
  const Cache<float> cache(k);
  const Index floats = CachedAttender::floats(cache);
  float* memory = k.scratch<float>(floats * k.threads().count());
  const auto attend = [&](Index task, int lane) {
    CachedAttender(cache, {task / cache.heads, task % cache.heads}, memory + lane * floats).run();
  };
  const Index work = 4 * k.out(0).size * cache.reach(0, {0, cache.steps}).size();
  (k.threads().count_for(work) > 1 ? k.threads() : Threads::serial())
      .for_each(cache.lines * cache.heads, attend);
}

template <class T>
void attend_untuned(const Kernel& k) {
  const Cache<T> cache(k);
  for (Index i = 0; i < cache.lines * cache.heads; ++i) {
    for (Index step = 0; step < cache.steps; ++step)
      attend_generally(cache, {i / cache.heads, i % cache.heads}, step);
  }
}

}  // namespace

Index cached_entry_bytes(Index width, DType dtype) {
  return round_up(width, blocks::grain) * bytes_of(dtype);
}

void cached_attention_kernel(Kernel& k) {
  if (k.out(0).size == 0) return;
  if (k.tuned_float()) return attend_tuned(k);
  k.in(0).dtype == float32 ? attend_untuned<float>(k) : attend_untuned<double>(k);
}

}  // namespace switchyard::detail
