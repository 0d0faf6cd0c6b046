#include "inference/pieces.hpp"

#include <switchyard/settings.hpp>

namespace switchyard::detail {
namespace {

// A tensor whose memory runs over (groups, steps, bytes of a step).
struct SequenceBytes {
  std::byte* data;
  Index steps;
};

void copy_steps(SequenceBytes source, SequenceBytes target, Index groups, Index count,
                Index bytes) {
  for (Index group = 0; group < groups; ++group) {
    copy_bytes(target.data + group * target.steps * bytes,
               source.data + group * source.steps * bytes, count * bytes);
  }
}

class SequenceRun {
 public:
  SequenceRun(Session& session, std::span<const LoadedBatch::Input> inputs, Index piece)
      : session_(session), inputs_(inputs), piece_(piece) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      Dims shape = inputs[i].shape;
      if (session.is_streamed(i)) {
        require(length_ < 0 || length_ == shape[1], "input \"{}\" has {} steps, and another has {}",
                session.options().input_names[i], shape[1], length_);
        length_ = std::exchange(shape[1], piece);
        rows_ = shape[0];
      }
      session.resize_input(i, shape.to_shape());
      Array& buffer = session.input(i);
      if (!session.is_streamed(i))
        copy_bytes(buffer.mutable_data(), inputs[i].data, buffer.size() * bytes_of(buffer.dtype()));
    }
    session.restart_stream();
  }

  std::vector<Array> run(Index rows, std::size_t outputs, Draws& draws) {
    std::vector<Array> results(outputs);
    for (Index first = 0; first == 0 || first < length_; first += piece_) {
      const Index steps = std::min(piece_, length_ - first);
      feed(first, steps);
      const Draw draw = draws.next_for_extra_run();
      session_.run(rows, steps, draw.seed, draw.step);
      for (std::size_t i = 0; i < outputs; ++i) collect(i, first, steps, results[i]);
    }
    return results;
  }

 private:
  void feed(Index first, Index steps) {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (!session_.is_streamed(i)) continue;
      Array& buffer = session_.input(i);
      const Dims& shape = inputs_[i].shape;
      const Index bytes = shape.product(2, shape.rank()) * bytes_of(buffer.dtype());
      copy_steps({as_bytes(const_cast<void*>(inputs_[i].data)) + first * bytes, length_},
                 {as_bytes(buffer.mutable_data()), steps}, shape[0], steps, bytes);
    }
  }

  void collect(std::size_t output, Index first, Index steps, Array& whole) const {
    const Value& piece = session_.result(output);
    const std::optional<StepAxis>& place = session_.step_axis(output);
    if (!place || steps == 0) {
      whole = borrow_array(piece).copy();
      return;
    }
    Dims shape = piece.shape;
    shape[place->axis] = shape[place->axis] / steps * length_;
    if (first == 0) whole = Array::zeros(shape.to_shape(), piece.dtype);
    if (piece.size == 0) return;
    const Index groups = place->holds_rows ? rows_ : shape.product(0, place->axis);
    const Index bytes = piece.bytes() / (groups * steps);
    copy_steps({as_bytes(piece.data), steps},
               {as_bytes(whole.mutable_data()) + first * bytes, length_}, groups, steps, bytes);
  }

  Session& session_;
  std::span<const LoadedBatch::Input> inputs_;
  Index piece_;
  Index length_ = unknown_size;
  Index rows_ = 0;
};

Index longest_sequence(const Feed& x) {
  Index longest = 1;
  for (const Feed::Entry& entry : x.entries()) {
    const Dims shape(entry.values.shape());
    if (shape.rank() > 1) longest = std::max(longest, shape[1]);
  }
  return longest;
}

}  // namespace

PieceRunner::PieceRunner(const ModelGraph& graph, const Feed& x, const PredictOptions& options)
    : piece_(std::min(options.stream_steps, longest_sequence(x))),
      outputs_(graph.output_names.size()),
      session_(graph.without_masks(),
               {.input_names = graph.input_names,
                .threads = num_threads(),
                .stream = StreamRequest{.max_history = longest_sequence(x)}}) {
  require(options.stream_steps > 0, "stream_steps cannot be {}", options.stream_steps);
  require(!options.training && options.routes == nullptr,
          "stream_steps goes with neither training nor routes");
}

std::vector<Array> PieceRunner::run(const LoadedBatch& batch, Draws& draws) {
  return SequenceRun(session_, batch.inputs, piece_).run(batch.rows.count, outputs_, draws);
}

}  // namespace switchyard::detail
