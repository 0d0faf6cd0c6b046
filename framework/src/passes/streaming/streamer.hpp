#pragma once
// Copies a graph of whole sequences into one of pieces, with a rule for each op that meets steps.

#include <map>

#include "graph/function.hpp"
#include "ops/streaming.hpp"
#include "passes/measure.hpp"

namespace switchyard::detail {

// How a tensor of the whole sequence depends on its steps.
enum class Role : std::uint8_t {
  timeless,  // Not at all.
  stepwise,  // An axis holds them, and no entry depends on a later step. A piece has its own.
  count,     // It is the size of such an axis.
  so_far,    // It sums them up, so a piece has the value for the sequence up to its end.
  lost,      // In a way that pieces cannot follow.
};

// Where the steps are. The axis runs over (outer, steps + extra, inner), as a reshape merged them.
struct Steps {
  int axis = 1;
  Index outer = 1, inner = 1;  // As the Measures have them.
  Index extra = 0;             // Entries added by padding: a piece begins with that many earlier.
  Index unsettled = 0;         // Last entries that later steps will change, as padding there does.
  Index withheld = 0;          // Last entries of a piece that the whole was cut to leave out.

  // If not, the axis is a sequence itself, with one entry or several for each step.
  bool is_merged() const { return outer != 1; }
  bool is_shifted() const { return extra != 0 || unsettled != 0 || withheld != 0; }
  Steps on_axis(int other) const { return {other, outer, inner, extra, unsettled, withheld}; }
  bool operator==(const Steps& other) const = default;
};

// A bit for each input. Those past the last bit share it.
using InputSet = std::uint64_t;
inline InputSet only_input(std::size_t input) {
  return InputSet{1} << std::min<std::size_t>(input, 63);
}

// What stands for a tensor of the whole sequence.
struct Piece {
  Tensor tensor;
  Role role = Role::timeless;
  Steps steps{};
  const Node* cause = nullptr;  // What made it shifted, so far or lost.
  Tensor total{};               // For a count: the size so far, if that can be told.
  const char* loss = nullptr;   // If it is lost, why. Its tensor may then still have the shape.
  InputSet sources = 0;         // The whole inputs that it comes from.

  bool has_steps() const { return role == Role::stepwise; }
  Piece with(Tensor other) const {
    return {std::move(other), role, steps, cause, {}, loss, sources};
  }
};
using Pieces = std::vector<Piece>;

// What encloses a node.
struct StreamScope {
  enum class Kind : std::uint8_t {
    steady,  // Nothing, or branches that are chosen for whole sequences.
    turns,   // A loop, which runs it any number of times.
    tokens,  // A body that has only some of the steps.
  };

  Kind kind = Kind::steady;
  Tensor row_ids;
  Index measured_rows = 1;  // How many those are in the Measures.
  Tensor start{};           // The steps that came here before the piece.
};

// For each call of a layer, by its nodes' origin: that of the layer which called it.
using Callers = std::map<const std::string*, const std::string*>;

// One node, with all that its rule needs.
struct StreamedNode;

class Streamer {
 public:
  Streamer(const Measures& whole_shapes, const Callers& callers, Tensor piece_steps,
           Index most_history)
      : measures(whole_shapes),
        steps(std::move(piece_steps)),
        max_history(most_history),
        callers_(callers) {}

  // A scope whose rows have these ids, and which counts its own steps.
  StreamScope steady_scope(const Tensor& row_ids, Index measured_rows);
  // The results. None is a count, or lost.
  Pieces run(const Function& function, Pieces arguments, const StreamScope& scope);
  StatePlace new_place(const StreamedNode& at, int rings = 1);

  // `layer "a" in "b"`, or the op if no layer made it.
  std::string describe(const Node& node) const;
  [[noreturn]] void refuse(const Node& node, std::string_view reason) const;
  // For a piece whose entries are not those of its steps.
  [[noreturn]] void refuse_shift(const Piece& piece) const;
  // Refuses what is lost, and makes a count a value. `whole` is what the piece stands for.
  Piece as_value(const Piece& piece, const Tensor& whole) const;

  const Measures& measures;
  Tensor steps;  // How many a piece has.
  Index max_history;
  // Whether a reshape that drops the one step of a fixed length makes rows of the steps.
  bool one_step_becomes_rows = true;
  InputSet rivals = 0;   // Whole inputs that may have been meant to stream beside the others.
  InputSet serving = 0;  // Those that have met the steps so far.

 private:
  Pieces run_node(StreamedNode& at);

  const Callers& callers_;
  int rings_ = 0;
};

struct StreamedNode {
  Streamer& streamer;
  const StreamScope& scope;
  const Node& node;
  Pieces inputs;

  [[noreturn]] void refuse(std::string_view reason) const { streamer.refuse(node, reason); }
  Tensors tensors() const;
  // Makes values of the counts among the inputs from `begin` up to `end`.
  void take_values(std::size_t begin, std::size_t end);
  // Refuses an input that sums up the sequence, which no single step may depend on.
  void refuse_summaries() const;
  // Refuses a piece that does not hold exactly its steps on an axis of their own.
  void need_plain(const Piece& piece) const;
  // The part of a timeless tensor that lies beside the steps `like` holds, which has `size` of
  // them, and is given to it on `axis`. It is a table with an entry for each position.
  Tensor beside_steps(const Piece& table, const Tensor& whole, int axis, const Steps& like,
                      const Tensor& size) const;
  // The same for an input, beside a stepwise piece.
  void align_input(std::size_t input, int axis, const Piece& like);
  Piece so_far(Tensor tensor) const { return {std::move(tensor), Role::so_far, {}, &node}; }
  Piece lost(const char* loss = "gives a result that no piece of the sequence can give") const {
    return {{}, Role::lost, {}, &node, {}, loss};
  }
  // The positions of the `size` entries that a piece has on such an axis.
  Tensor positions(const Steps& like, const Tensor& size) const;
};

// The size of the axis that holds the steps.
Tensor size_of_steps(const Piece& piece);

}  // namespace switchyard::detail
