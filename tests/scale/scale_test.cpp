// A program of its own, since it replaces operator new and pthread_mutex_lock to count their calls.
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <switchyard/layers/attention.hpp>
#include <switchyard/layers/convolution.hpp>
#include <switchyard/layers/embedding.hpp>
#include <switchyard/layers/pooling.hpp>
#include <switchyard/layers/recurrent.hpp>
#include <switchyard/layers/sequences.hpp>

#include "support/exported.hpp"

namespace {

std::atomic<std::int64_t> allocations{0};
std::atomic<std::int64_t> allocated_bytes{0};
thread_local std::int64_t locks = 0;  // OpenBLAS's idle threads take locks of their own.

void* counted(std::size_t bytes, std::size_t alignment) {
  ++allocations;
  allocated_bytes += static_cast<std::int64_t>(bytes);
  void* memory = nullptr;
  return posix_memalign(&memory, alignment, bytes) == 0 ? memory : throw std::bad_alloc();
}

}  // namespace

void* operator new(std::size_t bytes) { return counted(bytes, alignof(std::max_align_t)); }
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return counted(bytes, static_cast<std::size_t>(alignment));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}

extern "C" int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  static const auto real =
      reinterpret_cast<int (*)(pthread_mutex_t*)>(dlsym(RTLD_NEXT, "pthread_mutex_lock"));
  ++locks;
  return real(mutex);
}

namespace switchyard::tests {
namespace {

constexpr int most_rows = 16;

// Branches of very different sizes.
Model routed() {
  const Tensor x = Input({4});
  const Tensor index = row_index();
  std::vector<Layer> branches;
  for (const int units : {1, 3, 20, 300})
    branches.push_back(
        Sequential({Dense(units, "gelu"), Dropout(0.1), BatchNormalization(), Dense(3)}));
  const Model model({x, index}, Activation("softmax")(SwitchCase(branches)(index, x)));
  model.compile(
      {.optimizer = "adam", .loss = "sparse_categorical_crossentropy", .metrics = {"accuracy"}});
  return model;
}

void predict_many(Predictor& predictor, int calls) {
  const std::span<int> routes = predictor.input<int>(1);
  for (int call = 0; call < calls; ++call) {
    routes[call * 7 % most_rows] = call / 3 % 4;
    predictor.run(call % 100 == 0 ? call / 100 % (most_rows + 1) : call % 3);
  }
}

std::size_t heap_bytes() { return mallinfo2().uordblks + mallinfo2().hblkhd; }

// Every kind of state, and a branch whose values need far more than the arena's slack.
Model streamed_branches() {
  const Tensor x = Input({None, 2});
  const Tensor route = row_index();
  const Lambda attends([](Tensor h) {
    const Tensor turned = ops::rotary_embedding(h);
    return MultiHeadAttention(2, 4, {.sliding_window = 300})(turned, turned,
                                                             {.use_causal_mask = true});
  });
  const Sequential wide(
      {Dense(4096, "gelu"), Conv1D(4096, 2, {.padding = "causal", .groups = 4096}), Dense(8)});
  const Sequential recurrent(
      {LSTM(8, {.return_sequences = true}), RNN(GRUCell(8), {.return_sequences = true})});
  Tensor h = Conv1D(8, 3, {.padding = "causal", .dilation_rate = 100})(x);
  h = SwitchCase({attends, wide, recurrent})(route, h);
  h = MixtureOfExperts({Dense(8), Sequential({Dense(2048), Dense(8)}), Dense(8)}, {.top_k = 2})(h);
  return {{x, route}, {h, GlobalAveragePooling1D()(ops::cumsum(h, 1))}};
}

TEST(Scale, AStreamNeverAllocatesOrLocksNotEvenInItsFirstRun) {
  Predictor original = streamed_branches().predictor({.streaming = true, .max_steps = 512});
  Predictor copy = original;
  const std::int64_t allocations_before = allocations;
  const std::int64_t locks_before = locks;
  const std::size_t heap_before = heap_bytes();
  for (Predictor* stream : {&original, &copy}) {
    int call = 0;
    for (const int steps : {1, 0, 2, 7, 1, 64, 512, 512, 512, 3}) {
      std::ranges::fill(stream->input<float>(0), static_cast<float>(call - 4));
      stream->input<int>(1)[0] = call++ % 3;
      stream->run(1, steps);
    }
    stream->reset_states();
    stream->run(1, 5);
  }
  copy = original;
  EXPECT_EQ(allocations - allocations_before, 0);
  EXPECT_EQ(locks - locks_before, 0);
  EXPECT_EQ(heap_bytes(), heap_before);
}

TEST(Scale, AStreamOfManyRowsNeverAllocates) {
  const Sequential model({Input({None, 8}), Dense(512, "relu"), Dense(512, "relu"), Dense(4),
                          Conv1D(4, 2, {.padding = "causal"})});
  Predictor stream = model.predictor({.max_batch_size = 400, .streaming = true, .max_steps = 32});
  const std::int64_t before = allocations;
  for (const int steps : {1, 32}) stream.run(400, steps);
  EXPECT_EQ(allocations - before, 0);
}

TEST(Scale, AWarmPredictorNeitherAllocatesNorLocksWhicheverBranchRuns) {
  const std::int64_t locks_at_start = locks;
  Predictor predictor = routed().predictor({.max_batch_size = most_rows});
  ASSERT_GT(allocations, 0);
  ASSERT_GT(locks, locks_at_start);
  predictor.run(1);
  const std::array<std::int64_t, 3> before{allocations, locks,
                                           static_cast<std::int64_t>(heap_bytes())};
  predict_many(predictor, 1'000'000);
  EXPECT_EQ(
      (std::array<std::int64_t, 3>{allocations, locks, static_cast<std::int64_t>(heap_bytes())}),
      before);
}

TEST(Scale, TheSmallRuntimeNeitherAllocatesNorLocks) {
  sy_options options{};
  options.max_batch_size = most_rows;
  const std::int64_t allocations_at_start = allocations;
  const Runtime whole = open_exported(routed(), options);
  options = {};
  options.max_steps = 64;
  const Runtime stream = open_exported(streamed_branches(), options);
  const std::int64_t allocations_when_open = allocations;
  must(sy_run(whole.get(), 1));
  sy_predictor* copy = nullptr;
  must(sy_copy(whole.get(), &copy));
  sy_close(copy);
  ASSERT_GT(allocations_when_open, allocations_at_start);
  ASSERT_GT(allocations, allocations_when_open);  // So the library's are counted too.

  const std::array<std::int64_t, 3> before{allocations, locks,
                                           static_cast<std::int64_t>(heap_bytes())};
  for (int call = 0; call < 300; ++call) {
    sy_tensor tensor{};
    must(sy_input(whole.get(), 1, &tensor));
    static_cast<int*>(tensor.data)[call * 7 % most_rows] = call / 3 % 4;
    must(sy_run(whole.get(), call % (most_rows + 1)));
    must(sy_output(whole.get(), 0, &tensor));
    must(sy_input(stream.get(), 1, &tensor));
    *static_cast<int*>(tensor.data) = call % 3;
    must(sy_run_steps(stream.get(), 1, call % 7));
  }
  EXPECT_EQ(
      (std::array<std::int64_t, 3>{allocations, locks, static_cast<std::int64_t>(heap_bytes())}),
      before);
}

TEST(Scale, TheFirstProductThatNeedsScratchFindsItReady) {
  const Tensor x = Input({40, 40});
  const Tensor index = batch_index();
  const Tensor y =
      ops::switch_case(index, {[&] { return x + 1; }, [&] { return ops::matmul(x, x); }});
  Predictor predictor = Model({x, index}, y).predictor({.threads = 1});
  predictor.run();
  predictor.input<int>(1)[0] = 1;
  const std::array<std::int64_t, 2> before{allocations, locks};
  predictor.run();
  EXPECT_EQ((std::array<std::int64_t, 2>{allocations, locks}), before);
}

TEST(Scale, BranchesSideBySideAllocateNothingWhicheverLaneRunsThem) {
  const Tensor x = Input({70, 70});
  const Tensor index = row_index();
  std::vector<Branch> branches;
  for (int i = 0; i < 4; ++i)
    branches.emplace_back([](const Tensor& t) { return ops::matmul(Dense(70)(t), t); });
  Predictor predictor = Model({x, index}, SwitchCase(branches)(index, x))
                            .predictor({.max_batch_size = 128, .threads = 2});
  const auto run = [&](int first_branch) {
    int row = 0;
    for (int& route : predictor.input<int>(1)) route = (first_branch + row++ % 2) % 4;
    predictor.run(128);
  };
  run(0);
  const std::int64_t before = allocations;
  for (int call = 0; call < 20; ++call) run(call);
  EXPECT_EQ(allocations, before);
}

// Its second input is each row's number of turns.
Model looping() {
  const Tensor x = Input({50});
  const Tensor turns = row_index();
  const auto turn = [](Tensor i, Tensor h) {
    return ops::cond(
        ops::sum(h, 1) > ops::cast(i % 3 - 1, float32), [&] { return Dense(50, "tanh")(h); },
        [&] { return ops::sin(h); });
  };
  return {{x, turns}, ops::fori_loop(0, turns, turn, {x})[0]};
}

TEST(Scale, AWarmPredictorAllocatesNothingHoweverManyTurnsItsRowsTake) {
  Predictor predictor = looping().predictor({.max_batch_size = most_rows});
  predictor.run(1);
  const std::int64_t before = allocations;
  const std::size_t heap = heap_bytes();
  for (int row = 0; int& turns : predictor.input<int>(1)) turns = 100'000 >> row++;
  predictor.run(most_rows);
  EXPECT_EQ(allocations, before);
  EXPECT_EQ(heap_bytes(), heap);
}

TEST(Scale, PredictKeepsMemoryFlatAsTurnsGrow) {
  const Model model = looping();
  const Array x = noise({2, 50});
  (void)model.predict({x, ints({10, 5})});
  const std::size_t warm = heap_bytes();
  (void)model.predict({x, ints({100'000, 50'000})});
  EXPECT_LE(heap_bytes(), warm + 4096);
}

TEST(Scale, AScanStacksNothingThatIsNotRead) {
  const Tensor x = Input({50});
  const Tensor length = Input({.batch_shape = {1}, .dtype = int32});
  const auto step = [](Tensor h) { return Tensors{ops::sin(h), h}; };
  const Model model({x, length}, ops::scan(step, {x}, {}, {.length = length}).carried[0]);
  (void)model.predict({noise({2, 50}), ints({10})});
  const std::size_t warm = heap_bytes();
  (void)model.predict({noise({2, 50}), ints({100'000})});
  EXPECT_LE(heap_bytes(), warm + 4096);
}

TEST(Scale, PredictKeepsMemoryFlatAsBatchesAndRoutesChange) {
  const Model model = routed();
  const Array x = noise({most_rows, 4});
  const Array routes = labels({most_rows + 50}, 4);
  const auto predict = [&](int calls) {
    for (int call = 0; call < calls; ++call)
      (void)model.predict(
          {x.rows(0, call % most_rows), routes.rows(call % 50, call % 50 + call % most_rows)});
  };
  predict(1000);
  const std::size_t warm = heap_bytes();
  predict(20'000);
  EXPECT_LE(heap_bytes(), warm + 4096);
}

TEST(Scale, FitNeitherCopiesItsDataNorAllocatesForEachStep) {
  const Model model = routed();
  constexpr int rows = 40'000;
  const Feed x{noise({rows, 4}, 1, float64), labels({rows}, 4)};
  const Array y = labels({rows}, 3);
  const FitOptions options{.batch_size = most_rows, .verbose = 0};
  model.fit(x, y, options);
  const std::int64_t count = allocations;
  const std::int64_t bytes = allocated_bytes;
  model.fit(x, y, options);
  EXPECT_LT(allocations - count, 100);           // For 2,500 steps.
  EXPECT_LT(allocated_bytes - bytes, rows * 9);  // The shuffled order takes 8 for each row.
}

TEST(Scale, StepsOnASparseTableTakeNoMemoryOfItsSizeAndNoneOnceWarm) {
  constexpr int ids = 1'000'000;
  constexpr int rows = 40'000;
  const Embedding table(ids, 4, {.embeddings_regularizer = "l2", .sparse = true});
  const Tensor id = row_index();
  const Model model(id, Dense(1)(table(id) * table(id / 2)));
  model.compile({.optimizer = optimizers::AdamW(
                     {.global_clipnorm = 1, .use_ema = true, .gradient_accumulation_steps = 2}),
                 .loss = "mse"});
  const Array x = labels({rows}, ids), y = noise({rows, 1});
  const FitOptions options{.batch_size = most_rows, .verbose = 0, .shuffle = false};
  const std::int64_t bytes = allocated_bytes;
  model.fit(x, y, options);
  EXPECT_LT(allocated_bytes - bytes, ids * 4);  // A quarter of the table. Slots are mapped.
  const std::int64_t count = allocations;
  model.fit(x, y, options);
  EXPECT_LT(allocations - count, 100);  // For 2,500 steps.
}

}  // namespace
}  // namespace switchyard::tests
