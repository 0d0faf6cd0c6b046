#pragma once
// What an op with bodies gives the compiler and the runtime, and what they give it in return. They
// know such an op only through these rules and through the links of its bodies.
//
// A differentiated op gives one more output, a tape, which holds how the op ran and references to
// the values that its backward bodies read. Each tape has one reader, which takes those references.

#include <functional>

#include "graph/node.hpp"
#include "kernels/kernel.hpp"

namespace switchyard::detail {

// Builds the results of a new body from an old one, given what its parameters stand for.
using BodyBuilder = std::function<Tensors(const Body& body, const Tensors& arguments)>;

// One body, differentiated.
struct BodyGradient {
  // The body's results, then the values that `backward` reads.
  Function forward;
  // For each of those values: whether only its shape is read.
  std::vector<bool> saves_shape_only;
  // Parameters are the gradients of the results in `seeded`, then the saved values. Results are the
  // gradients of the parameters in `parameters`, then those of `globals`. Both lists ascend, and
  // hold the same carried values.
  Function backward;
  std::vector<std::size_t> seeded, parameters;
  Tensors globals;
};

// What the gradient rule of an op with bodies sees.
struct BodyBackward {
  const Node& node;
  const Tensors& gradients;  // Of the outputs; some are undefined.
  // `has_gradient` is about each result of the body. A carried one may get its own from the next
  // turn.
  std::function<BodyGradient(const Body& body, std::vector<bool> has_gradient)> of_body;
};

struct TapedGradient {
  // The node with a tape as its last output. It must replace the node everywhere.
  std::shared_ptr<const Node> taped;
  // Inputs and globals, with their gradients. If there are none, there is no `taped` either.
  std::vector<std::pair<Tensor, Tensor>> terms;
};

// The rows that a body runs on, as positions among those of the enclosing one.
struct Frame : RunContext {
  Index rows = 1;
  const std::int32_t* positions = nullptr;  // Null if they are all of those.
  const Frame* outer = nullptr;
  bool has_callers_rows = true;  // False for rows that were merged with other axes.
  bool leaves_trail = false;     // Whether a search for what was used will follow.
};

// The planned bodies of one node.
class BodyHost {
 public:
  virtual std::span<Value> parameters(int body) = 0;
  // Runs a body whose parameters are set. Its results are valid until `release`.
  virtual void run(int body, const Frame& frame) = 0;
  virtual const Value& result(int body, std::size_t i) = 0;
  virtual void release(int body) = 0;
  // A rough count of operations.
  virtual Index work_per_row(int body) = 0;
  // Whether run_side_by_side may be called.
  virtual bool has_lanes(const Frame& frame) = 0;
  // Calls task(i, its frame) for each i below `count`, each on one thread.
  virtual void run_side_by_side(Index count, const Frame& frame,
                                const std::function<void(Index, const Frame&)>& task) = 0;
  // How the caller numbers a row of `frame`.
  virtual Index callers_row(Index row, const Frame& frame) = 0;

 protected:
  ~BodyHost() = default;
};

// What one run of a node did.
struct BodyRun {
  std::span<const int> bodies;  // In ascending order.
  Index turns = 1;              // Of each.
  bool passes_some_by = false;  // Whether a carried input went to its output without a turn.
};

// The rows that went one way: into a body of a switch, or through a number of turns of a loop.
struct WayCount {
  Index way, rows;
};

// Runs one node for one Executor. Once made, it allocates only from the frame's arena.
class BodyRunner {
 public:
  BodyRunner() = default;
  BodyRunner(const BodyRunner&) = delete;
  BodyRunner& operator=(const BodyRunner&) = delete;
  virtual ~BodyRunner() = default;

  // Gives each output its value, or marks it absent.
  virtual void run(std::span<Value* const> inputs, std::span<Value> outputs, const Frame& frame,
                   BodyHost& host) = 0;
  virtual BodyRun last_run() const = 0;
  virtual void start_counting() = 0;
  // Since then, in ascending order of the ways. A gradient counts none.
  virtual std::span<const WayCount> counts() const = 0;
};

struct BodyRules {
  // The op on other inputs, whose types may differ, with each body built again.
  Tensors (*remake)(const Node& node, const Tensors& inputs, const BodyBuilder& build) = nullptr;
  TapedGradient (*differentiate)(const BodyBackward& backward) = nullptr;
  std::unique_ptr<BodyRunner> (*make_runner)(const Node& node) = nullptr;
  // Whether each body sees only some rows, so that several can run side by side.
  bool (*splits_rows)(const Node& node) = nullptr;
  // The first inputs, which the op reads itself. Others are used only through a body that ran.
  int own_inputs = 0;
  bool repeats = false;  // Whether a body can run more than once: see Link::Turns.
};

}  // namespace switchyard::detail
