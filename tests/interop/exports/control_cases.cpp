#include <switchyard/layers.hpp>

#include "core/fail.hpp"
#include "interop/exports/cases.hpp"

namespace switchyard::tests::onnx_cases {
namespace {

namespace fs = std::filesystem;

void write_switches(const fs::path& out) {
  const Tensor x = Input({None, 2}), row = row_index(), batch = batch_index();
  const auto feed = [](const std::vector<int>& keys) {
    return Arrays{noise({keys.size(), 3, 2}), ints(keys)};
  };
  for (const int count : {1, 2, 3, 4, 9}) {
    std::vector<Branch> branches;
    std::vector<int> keys;
    for (int k = 0; k < count; ++k) branches.emplace_back(keys.emplace_back(7 - 5 * k), Dense(3));
    const int last = keys.back();
    for (const bool has_default : {false, true}) {
      const auto routed = [&](const Tensor& index) {
        const Callable otherwise = has_default ? Callable(Dense(3)) : Callable();
        return Model({x, index}, SwitchCase(branches, {.default_branch = otherwise,
                                                       .name = "heads"})(index, x));
      };
      const std::string name = fmt::format("edge_switch_{}_{}", count, has_default);
      const char* words = "heads: an index has no branch";
      write_case(out / (name + "_rows"), routed(row),
                 {feed(keys), feed({last, 7, last, last}), feed({last}), feed({}), feed({7, 8}),
                  feed({-1})},
                 words);
      write_case(out / (name + "_batch"), routed(batch),
                 {feed({7}), feed({last}), feed({8}), feed({-1})}, words);
    }
  }
  const Tensor y = Input({4});
  const auto flat = [&] { return ops::sum(y, 1); };
  const Tensor either = ops::switch_case(batch, {[&] { return y; }, flat});
  write_case(out / "edge_ranks", Model({y, batch}, ops::reshape(ops::softmax(either), {-1})),
             {{noise({3, 4}), ints({0})}, {noise({3, 4}), ints({1})}});
  const Tensor size = ops::take(y, 0, 1);
  const Tensor chosen =
      ops::case_of({{size > 1, flat}, {size > 2, [&] { return -size; }}}, {}, {.exclusive = true});
  write_case(out / "edge_cases", Model(y, chosen),
             {{floats({1.5, 2, 3, 4}, {1, 4})},
              {floats({3, 2, 3, 4}, {1, 4})},
              {floats({0, 2, 3, 4}, {1, 4})}},
             "predicate");
}

void write_lookups(const fs::path& out) {
  const Tensor ids = row_index();
  const Tensor read = Embedding(4, 2, {.name = "table"})(ids);
  const std::vector<Arrays> feeds{
      {ints({0, 3})}, {ints({1, -1})}, {ints({4})}, {ints({-5})}, {ints({})}};
  write_case(out / "edge_embedding", Model(ids, read), feeds, "table");
  write_case(out / "edge_guard",
             Model(ids, ops::cond((ids >= 0) & (ids < 4), [&] { return read; },
                                  [&] { return ops::zeros_like(read); })),
             feeds);
  write_case(out / "edge_take", Model(ids, ops::take(ops::constant(noise({4, 2})), ids, 0)), feeds,
             "Gather");
  write_case(out / "edge_segments", Model(ids, ops::segment_sum(ids * 2 + 1, ids, 4)), feeds,
             "ScatterElements");
}

void write_loops(const fs::path& out) {
  const Tensor x = Input({None, 2}), lengths = row_index();
  const Tensor first = ops::sum(x, 1);
  const auto step = [&](Tensor sum, Tensor value) {
    return Tensors{ops::tanh(sum + value), sum * value, ops::expand_dims(sum, 1) * x};
  };
  Tensors results;
  for (const bool reverse : {false, true}) {
    for (const Tensor& own : {Tensor(), lengths}) {
      const auto [last, stacked] =
          ops::scan(step, {first}, {x}, {.axis = 1, .reverse = reverse, .row_lengths = own});
      results.insert(results.end(), {last[0], stacked[0], stacked[1]});
    }
  }
  const auto count = [](Tensor i, Tensor turns, Tensor v) { return Tensors{turns + i, v * 0.5}; };
  for (const Tensor& end : {lengths, ops::sum(lengths)}) {
    std::ranges::copy(ops::fori_loop(1, end, count, {ops::constant(0), x}),
                      std::back_inserter(results));
  }
  const Tensor cell_step = Input({2}), cell_state = Input({3});
  const Tensor next = Dense(3, "tanh")(ops::concatenate({cell_step, cell_state}, 1));
  const RNN own_cell(Model({cell_step, cell_state}, {next, next}),
                     {.state_size = {3}, .return_sequences = true});
  results.push_back(own_cell(x, {.mask = ops::take(x, 0, 2) > 0}));
  write_case(out / "edge_loops", Model({x, lengths}, results),
             {{noise({4, 3, 2}), ints({2, 0, 9, 1})},
              {noise({2, 4, 2}), ints({2, 1})},
              {noise({2, 3, 2}), ints({0, -1})},
              {noise({2, 0, 2}), ints({1, 0})},
              {noise({0, 3, 2}), ints({})}});
}

// Rows that are tokens, or those of a fixed batch.
void write_other_rows(const fs::path& out) {
  const Tensor ids = Input({.shape = {None}, .dtype = int32});
  const Tensor tokens =
      Embedding(5, 4, {.embeddings_initializer = "he_normal", .mask_zero = true})(ids);
  const auto layers = [](int count) {
    std::vector<Layer> list;
    for (int i = 0; i < count; ++i) list.push_back(Dense(4, "tanh"));
    return list;
  };
  const Tensor routed = SwitchCase(layers(5), {.per_token = true})(ids, tokens);
  const Tensor mixed = MixtureOfExperts(layers(6), {.top_k = 2})(routed);
  const Tensor attended = MultiHeadAttention(2, 3)({mixed, mixed}, {.use_causal_mask = true});
  std::vector<Arrays> feeds;
  for (const Shape& shape : {Shape{3, 7}, Shape{1, 1}, Shape{0, 2}, Shape{2, 0}})
    feeds.push_back({labels(shape, 5)});
  write_case(out / "edge_tokens", Model(ids, {attended, GRU(2)(mixed)}), feeds);

  const Tensor fixed = Input({.batch_shape = {4, 3}});
  const Tensor rows = ops::as_rows(fixed);
  const Tensor grown = ops::while_loop([](Tensor h) { return ops::sum(h * h, 1) < 9; },
                                       [](Tensor h) { return h * 1.5; }, {rows})[0];
  write_case(out / "edge_fixed_batch", Model(fixed, ops::reshape(grown, ops::shape(fixed))),
             {{noise({4, 3})}});
}

// A branch that the shapes of this call do not suit fails only if it is taken.
void write_faults(const fs::path& out) {
  for (const bool per_row : {false, true}) {
    const auto index = [&] { return per_row ? row_index() : batch_index(); };
    const Tensor free = Input({None, 2}), first = index(), narrow = Input({2, 2}), second = index();
    const auto widely = [](Tensor x) { return ops::sum(ops::max_pool(x, 3), 1); };
    const Model inner({free, first},
                      SwitchCase({[](Tensor x) { return ops::sum(x, 1); }, widely})(first, free));
    write_case(out / fmt::format("edge_fault_{}", per_row),
               Model({narrow, second}, inner.call({narrow, second})),
               {{noise({1, 2, 2}), ints({0})}, {noise({1, 2, 2}), ints({1})}}, "does not fit");
  }
}

}  // namespace

void write_control_cases(const fs::path& out) {
  for (const auto write :
       {write_switches, write_lookups, write_loops, write_other_rows, write_faults})
    write(out);
}

}  // namespace switchyard::tests::onnx_cases
