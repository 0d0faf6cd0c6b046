// Attention in float32: a block of queries meets one block of keys after another.
#include <numbers>
#include <utility>

#include "kernels/attention/blocks.hpp"
#include "kernels/attention/problem.hpp"
#include "kernels/vector_math.hpp"

namespace switchyard::detail {
namespace {

using namespace attention_blocks;
using Problem = AttentionProblem<float>;

// What the forward pass leaves of a query's softmax. `inverse_sum` is zero if it saw no key.
struct Softmax {
  float peak, inverse_sum;
};

// Some of the queries that share a key head: every `parts`-th block of them.
struct Task {
  Index row, key_head, part, parts;
};

// Cuts `whole` into `count` nearly equal pieces, at multiples of `unit`.
Span piece_of(Span whole, Index i, Index count, Index unit) {
  const Index units = ceil_div(whole.size(), unit);
  return {whole.begin + units * i / count * unit,
          std::min(whole.end, whole.begin + units * (i + 1) / count * unit)};
}

template <class T>
Rows<T> rows_of(const Heads<T>& x, Index row, Index step, Index head) {
  return {x.at(row, step, head), x.stride};
}

Rows<float> from_row(Rows<float> rows, Index first) { return {rows[first], rows.stride}; }

void add_to(float* sums, const float* x, Index size) {
  for (Index i = 0; i < size; ++i) sums[i] += x[i];
}

// Hands out a lane's memory. Without any, it only counts.
class Workspace {
 public:
  explicit Workspace(float* memory = nullptr) : memory_(memory) {}

  Rows<float> rows(Index count, Index width) {
    const Index stride = round_up(width, grain);
    const Index first = std::exchange(used_, used_ + count * stride);
    return {memory_ != nullptr ? memory_ + first : nullptr, stride};
  }
  float* vector(Index size) { return rows(1, size).data; }
  Rows<float> block() { return rows(most_keys, query_stride); }
  Index used() const { return used_; }

 private:
  float* memory_;
  Index used_ = 0;
};

// What both directions share: a task's keys and values side by side, and its blocks of scores.
class Scorer {
 public:
  Scorer(const Problem& problem, const Task& task, Workspace& space)
      : keys(space.rows(problem.keys, problem.key.width)),
        values(space.rows(problem.keys, problem.value.width)),
        scores(space.block()),
        p_(problem),
        task_(task),
        queries_(space.rows(p_.key.width, query_stride)),
        by_key_(space.block()),
        by_query_(space.rows(most_queries + 1, most_keys + grain)) {}

  // Calls visit(head, queries).
  template <class Visit>
  void for_query_blocks(const Visit& visit) {
    pack(rows_of(p_.key, task_.row, 0, task_.key_head), {p_.keys, p_.key.width}, nullptr, keys);
    pack(rows_of(p_.value, task_.row, 0, task_.key_head), {p_.keys, p_.value.width}, nullptr,
         values);
    const Index blocks = ceil_div(p_.queries, most_queries);
    for (Index i = task_.part; i < p_.group() * blocks; i += task_.parts) {
      head_ = task_.key_head * p_.group() + i / blocks;
      block_ = piece_of({0, p_.queries}, i % blocks, blocks, grain);
      transpose(rows_of(p_.query, task_.row, block_.begin, head_), {block_.size(), p_.key.width},
                static_cast<float>(p_.spec.scale * std::numbers::log2e), queries_);
      visit(head_, block_);
    }
  }

  // Calls visit(keys, is_first, dropout factors or null) with `scores` filled. False if it never
  // did, since these queries see no key.
  template <class Visit>
  bool for_key_blocks(const Visit& visit) {
    constexpr Index tile_height = 6;
    const Span seen = seen_keys();
    const Index blocks = ceil_div(seen.size(), most_keys);
    for (Index i = 0; i < blocks; ++i) {
      const Span some = piece_of(seen, i, blocks, tile_height);
      const Size size{some.size(), block_.size()};
      multiply(from_row(keys, some.begin), Left::plain, queries_, p_.key.width, scores, size,
               false);
      const Index offset = some.begin - block_.begin;
      hide_outside_band(scores.data, size, offset - p_.spec.ahead, offset + p_.spec.behind);
      for (const AttentionMask& mask : p_.masks()) apply(mask, some);
      visit(some, i == 0, p_.drops() ? dropout_factors(some) : nullptr);
    }
    return blocks > 0;
  }

  Rows<float> keys, values, scores;

 private:
  // Padding at either end costs nothing.
  Span seen_keys() const {
    Span seen = p_.reach(block_);
    for (const AttentionMask& mask : p_.masks()) {
      const auto hides = [&](Index key) { return *mask.at(task_.row, head_, 0, key) == 0; };
      if (mask.query_stride != 0) continue;
      while (seen.size() > 0 && hides(seen.end - 1)) --seen.end;
      while (seen.size() > 0 && hides(seen.begin)) ++seen.begin;
    }
    return seen;
  }

  void apply(const AttentionMask& mask, Span some) {
    const std::uint8_t* allowed = mask.at(task_.row, head_, block_.begin, some.begin);
    const Size size{some.size(), block_.size()};
    if (mask.query_stride == 0) {
      for (Index key = 0; key < size.rows; ++key) {
        if (allowed[key * mask.key_stride] == 0)
          std::fill_n(scores[key], most_queries, -std::numeric_limits<float>::infinity());
      }
    } else if (mask.key_stride == 0) {
      if (std::find(allowed, allowed + size.columns, 0) == allowed + size.columns) return;
      std::fill(std::copy_n(allowed, size.columns, by_key_.data), by_key_[1], 0);
      hide(scores.data, size, {by_key_.data, 0});
    } else {
      booleans_to_floats({allowed, mask.query_stride}, {size.columns, size.rows}, by_query_);
      transpose(by_query_, {size.columns, size.rows}, 1, by_key_);
      hide(scores.data, size, by_key_);
    }
  }

  const float* dropout_factors(Span some) {
    DropoutDraws draws = p_.draws(task_.row, head_, block_.begin);
    draws.position += some.begin;
    const Rows<float> factors = from_row(by_query_, 1);
    draw_factors(draws, p_.keys, {some.size(), block_.size()}, factors);
    transpose(factors, {block_.size(), some.size()}, 1, by_key_);
    return by_key_.data;
  }

  const Problem& p_;
  Task task_;
  Rows<float> queries_;            // Transposed and scaled.
  Rows<float> by_key_, by_query_;  // For masks and dropout.
  Index head_ = 0;
  Span block_{};
};

class Forward {
 public:
  struct Operands {
    Heads<float> y;
    Softmax* softmaxes;
  };

  Forward(const Problem& problem, const Operands& operands, const Task& task, Workspace& space)
      : p_(problem),
        out_(operands),
        row_(task.row),
        scorer_(problem, task, space),
        sums_(space.rows(most_queries, p_.value.width)),
        softmax_{space.vector(most_queries), space.vector(most_queries),
                 space.vector(most_queries)},
        mean_(space.vector(p_.value.width)) {}

  void run() {
    scorer_.for_query_blocks([&](Index head, Span queries) {
      attend({queries.size(), p_.value.width});
      finish(head, queries);
    });
  }

 private:
  void attend(Size size) {
    // A finite start keeps a query whose first keys are hidden from making a NaN.
    std::fill_n(softmax_.peaks, most_queries, std::numeric_limits<float>::lowest());
    std::fill_n(softmax_.sums, most_queries, 0);
    const bool saw_keys = scorer_.for_key_blocks([&](Span keys, bool is_first, const float* kept) {
      advance_softmax(scorer_.scores.data, {keys.size(), size.rows}, kept, softmax_);
      if (!is_first) pack(sums_, size, softmax_.decays, sums_);
      multiply(scorer_.scores, Left::transposed, from_row(scorer_.values, keys.begin), keys.size(),
               sums_, size, !is_first);
    });
    if (!saw_keys) std::fill(sums_[0], sums_[size.rows], 0);
  }

  void finish(Index head, Span queries) {
    const Index width = p_.value.width;
    const Rows<float> y = rows_of(out_.y, row_, queries.begin, head);
    Softmax* softmaxes = out_.softmaxes + (row_ * p_.heads + head) * p_.queries + queries.begin;
    float* inverses = softmax_.decays;
    for (Index i = 0; i < queries.size(); ++i) {
      const bool is_blind = softmax_.sums[i] == 0 && !p_.sees_any(row_, head, queries.begin + i);
      inverses[i] = is_blind ? 0 : 1 / softmax_.sums[i];
      softmaxes[i] = {softmax_.peaks[i], inverses[i]};
    }
    unpack(sums_, {queries.size(), width}, inverses, y);
    for (Index i = 0; p_.spec.blind_queries_average && i < queries.size(); ++i) {
      if (inverses[i] == 0) std::copy_n(mean_value(), width, y[i]);
    }
  }

  const float* mean_value() {
    if (std::exchange(has_mean_, true)) return mean_;
    sum_columns(scorer_.values.data, p_.keys, p_.value.width, scorer_.values.stride, mean_);
    for (Index j = 0; j < p_.value.width; ++j)
      mean_[j] /= static_cast<float>(std::max<Index>(p_.keys, 1));
    return mean_;
  }

  const Problem& p_;
  const Operands& out_;
  Index row_;
  Scorer scorer_;
  Rows<float> sums_;
  RunningSoftmax softmax_;
  float* mean_;
  bool has_mean_ = false;
};

// The weights are never divided by their sum: the gradient of the result is, once for each query.
class Backward {
 public:
  struct Operands {
    Heads<const float> y, dy;
    const Softmax* softmaxes;
    Heads<float> dq, dk, dv;
    // Each part of a task after the first has its own copies of dk and dv here.
    float *further_dk, *further_dv;
  };

  Backward(const Problem& problem, const Operands& operands, const Task& task, Workspace& space)
      : p_(problem),
        io_(operands),
        task_(task),
        scorer_(problem, task, space),
        dk_(space.rows(p_.keys, p_.key.width)),
        dv_(space.rows(p_.keys, p_.value.width)),
        blind_dy_(space.vector(p_.value.width)),
        slopes_(space.block()),
        queries_(space.rows(most_queries, p_.key.width)),
        dq_(space.rows(most_queries, p_.key.width)),
        dy_(space.rows(most_queries, p_.value.width)),
        dy_transposed_(space.rows(p_.value.width, query_stride)),
        peaks_(space.vector(most_queries)),
        means_(space.vector(most_queries)),
        inverses_(space.vector(most_queries)),
        scales_(space.vector(most_queries)) {}

  void run() {
    std::fill(dk_[0], dk_[p_.keys], 0);
    std::fill(dv_[0], dv_[p_.keys], 0);
    std::fill_n(blind_dy_, p_.value.width, 0);
    std::fill_n(scales_, most_queries, static_cast<float>(p_.spec.scale));
    scorer_.for_query_blocks([&](Index head, Span queries) {
      prepare(head, queries);
      propagate(head, queries);
    });
    if (has_blind_queries_) {
      for (Index j = 0; j < p_.value.width; ++j) blind_dy_[j] /= static_cast<float>(p_.keys);
      for (Index key = 0; key < p_.keys; ++key) add_to(dv_[key], blind_dy_, p_.value.width);
    }
    hand_over(dk_, io_.dk, io_.further_dk);
    hand_over(dv_, io_.dv, io_.further_dv);
  }

 private:
  void prepare(Index head, Span queries) {
    const Softmax* softmaxes =
        io_.softmaxes + (task_.row * p_.heads + head) * p_.queries + queries.begin;
    const Rows<const float> dy = rows_of(io_.dy, task_.row, queries.begin, head);
    const Size size{queries.size(), p_.value.width};
    std::fill_n(peaks_, most_queries, 0);
    std::fill_n(means_, most_queries, 0);
    for (Index i = 0; i < size.rows; ++i) {
      peaks_[i] = softmaxes[i].peak;
      inverses_[i] = softmaxes[i].inverse_sum;
      if (inverses_[i] != 0 || !p_.spec.blind_queries_average) continue;
      add_to(blind_dy_, dy[i], size.columns);
      has_blind_queries_ = true;
    }
    pack(dy, size, inverses_, dy_);
    transpose(dy_, size, 1, dy_transposed_);
    dot_rows(dy_, rows_of(io_.y, task_.row, queries.begin, head), size, means_);
    pack(rows_of(p_.query, task_.row, queries.begin, head), {size.rows, p_.key.width}, scales_,
         queries_);
  }

  void propagate(Index head, Span queries) {
    const Index count = queries.size();
    const Index width = p_.key.width;
    const bool saw_keys = scorer_.for_key_blocks([&](Span keys, bool is_first, const float* kept) {
      const Size size{keys.size(), count};
      multiply(from_row(scorer_.values, keys.begin), Left::plain, dy_transposed_, p_.value.width,
               slopes_, size, false);
      softmax_gradient(scorer_.scores.data, slopes_.data, size, kept, peaks_, means_);
      multiply(scorer_.scores, Left::plain, dy_, count, from_row(dv_, keys.begin),
               {keys.size(), p_.value.width}, true);
      multiply(slopes_, Left::plain, queries_, count, from_row(dk_, keys.begin),
               {keys.size(), width}, true);
      multiply(slopes_, Left::transposed, from_row(scorer_.keys, keys.begin), keys.size(), dq_,
               {count, width}, !is_first);
    });
    if (!saw_keys) std::fill(dq_[0], dq_[count], 0);
    unpack(dq_, {count, width}, scales_, rows_of(io_.dq, task_.row, queries.begin, head));
  }

  void hand_over(Rows<float> sums, Heads<float> target, float* further) const {
    if (task_.part > 0)
      target.data = further + (task_.part - 1) * p_.rows * p_.keys * target.stride;
    unpack(sums, {p_.keys, target.width}, nullptr, rows_of(target, task_.row, 0, task_.key_head));
  }

  const Problem& p_;
  const Operands& io_;
  Task task_;
  Scorer scorer_;
  Rows<float> dk_, dv_;
  float* blind_dy_;
  bool has_blind_queries_ = false;
  Rows<float> slopes_, queries_, dq_, dy_, dy_transposed_;
  float *peaks_, *means_, *inverses_, *scales_;
};

// How the work is shared out. A key head is cut into parts only if there are too few to go round.
struct Sharing {
  Sharing(Kernel& k, const Problem& p) : units(p.rows * p.key_heads) {
    constexpr Index work_per_weight = 32;
    const Index per_score = 2 * (p.key.width + p.value.width) + work_per_weight;
    const double work =
        static_cast<double>(p.rows * p.heads * p.queries) * static_cast<double>(p.keys * per_score);
    const Index count = k.threads().count_for(static_cast<Index>(std::min(work, 1e15)));
    is_parallel = count > 1;
    if (units >= 2 * count || units % count == 0) return;
    const Index blocks = p.group() * ceil_div(p.queries, most_queries);
    parts = std::min({count, ceil_div(2 * count, units), blocks});
  }

  Index units, parts = 1;
  bool is_parallel;
};

template <class Pass>
void run_tasks(Kernel& k, const Problem& p, const Sharing& sharing,
               const typename Pass::Operands& operands) {
  Workspace counter;
  (void)Pass(p, operands, {}, counter);
  Threads& threads = sharing.is_parallel ? k.threads() : Threads::serial();
  auto* memory = k.scratch<float>(threads.count() * counter.used());
  threads.for_each(sharing.units * sharing.parts, [&](Index i, int lane) {
    const Index unit = i / sharing.parts;
    Workspace space(memory + lane * counter.used());
    const Task task{unit / p.key_heads, unit % p.key_heads, i % sharing.parts, sharing.parts};
    Pass(p, operands, task, space).run();
  });
}

}  // namespace

void tuned_attention(Kernel& k) {
  const Problem p(k, k.out(0), k.count());
  run_tasks<Forward>(k, p, Sharing(k, p), {Heads<float>(k.out(0)), k.out(1).as<Softmax>()});
}

void tuned_attention_gradient(Kernel& k) {
  const int first = k.count() - attention_input::added_for_gradient;
  const Problem p(k, k.in(first), first);
  const Sharing sharing(k, p);
  const Value& dk = k.out(1);
  const Value& dv = k.out(2);
  const Backward::Operands operands{.y = Heads<const float>(k.in(first)),
                                    .dy = Heads<const float>(k.in(first + 2)),
                                    .softmaxes = k.in(first + 1).as<Softmax>(),
                                    .dq = Heads<float>(k.out(0)),
                                    .dk = Heads<float>(dk),
                                    .dv = Heads<float>(dv),
                                    .further_dk = k.scratch<float>((sharing.parts - 1) * dk.size),
                                    .further_dv = k.scratch<float>((sharing.parts - 1) * dv.size)};
  run_tasks<Backward>(k, p, sharing, operands);
  for (Index part = 0; part + 1 < sharing.parts; ++part) {
    add_to(dk.as<float>(), operands.further_dk + part * dk.size, dk.size);
    add_to(dv.as<float>(), operands.further_dv + part * dv.size, dv.size);
  }
}

}  // namespace switchyard::detail
