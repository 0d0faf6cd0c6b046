#pragma once
// A compiled function together with the buffers and the states that it runs on: all that a
// Predictor and the small runtime have in common.

#include <atomic>
#include <optional>
#include <switchyard/variable.hpp>

#include "kernels/stream_memory.hpp"
#include "passes/streaming/stream.hpp"
#include "runtime/executor.hpp"

namespace switchyard::detail {

struct SessionOptions {
  std::vector<std::string> input_names;
  std::vector<std::string> output_names{};
  Index most_rows = 1;
  int threads = 1;
  // If given, the plan reads these as variables, and does not fold them.
  std::optional<std::vector<Variable>> updatable_weights{};
  bool empties_variables = false;  // See Compilation.
  std::optional<StreamRequest> stream{};
  Index most_steps = 1;
  std::uint64_t seed = 0;
};

StreamRequest stream_request(const std::vector<std::string>& input_names,
                             const std::vector<std::string>& streamed_inputs, Index max_history);
// `kind` is "input" or "output".
void check_position(const char* kind, Index position, const std::vector<std::string>& names);

class Session {
 public:
  Session(const Function& function, SessionOptions options);
  // Shares the plan and the weights, and draws random numbers of its own.
  Session(const Session& other);
  Session& operator=(const Session&) = delete;

  const SessionOptions& options() const { return program_->options; }
  // Becomes a copy of a stream that has the same memory, without allocating; otherwise false.
  bool take_values_of(const Session& other);

  // Throws until the input has all its sizes.
  Array& input(std::size_t i);
  Type input_type(std::size_t i) const { return {inputs_[i].buffer.dtype(), inputs_[i].shape}; }
  void resize_input(std::size_t i, const Shape& shape);
  bool has_rows(std::size_t i) const { return inputs_[i].has_rows; }
  bool is_streamed(std::size_t i) const { return inputs_[i].has_steps; }
  // One for each of the updatable weights. Copies share them, so they must never change.
  void bind_weights(std::vector<Array> values);

  // `steps` counts only in a stream.
  void run(Index rows, Index steps);
  // With the caller's draws in place of its own.
  void run(Index rows, Index steps, std::uint64_t seed, std::uint64_t draw_step);
  void set_random_seed(std::uint64_t seed);
  bool has_results() const { return has_results_; }
  const Value& result(std::size_t i) const;
  // None for a result that sums up the steps, or has nothing to do with them.
  const std::optional<StepAxis>& step_axis(std::size_t result) const {
    return program_->step_axes[result];
  }
  void reset_states();
  // The same, but stateful layers start from the states that their variables have now.
  void restart_stream();

 private:
  // What the copies share.
  struct Program {
    SessionOptions options;
    std::shared_ptr<const Plan> plan{};
    // A stream's plan takes their values as further inputs.
    Tensors state_variables{};
    std::vector<bool> has_steps{};
    std::vector<std::optional<StepAxis>> step_axes{};
  };
  struct Input {
    Dims shape;  // With unknown sizes until it is resized.
    Array buffer;
    bool has_rows;
    bool has_steps;
  };
  struct StreamLayout;

  static std::shared_ptr<const Program> program_for(const Function& function,
                                                    SessionOptions options);
  std::uint64_t seed_for_copy() const;
  void own_buffers();
  void bind(std::shared_ptr<const std::vector<Array>> weights);
  Index rows_to_reserve() const;
  std::shared_ptr<const StreamLayout> lay_out_stream() const;
  void make_room(std::shared_ptr<const StreamLayout> layout);

  std::shared_ptr<const Program> program_;
  std::vector<Input> inputs_;
  std::vector<Array> states_;
  std::shared_ptr<const std::vector<Array>> weights_;
  Executor executor_;
  std::shared_ptr<const StreamLayout> layout_;  // Null until a stream's inputs have their sizes.
  std::optional<StreamMemory> stream_;
  bool has_results_ = false;
  std::uint64_t random_key_ = 0, runs_ = 0;
  mutable std::atomic<std::uint64_t> copies_{0};  // Many threads may copy one Session at once.
};

}  // namespace switchyard::detail
