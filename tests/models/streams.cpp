#include "models/streams.hpp"

#include "core/elements.hpp"

namespace switchyard::tests {

Array steps_between(const Array& x, std::int64_t begin, std::int64_t end) {
  std::vector<std::int64_t> shape(x.shape().begin(), x.shape().end());
  const std::int64_t length = std::exchange(shape[1], end - begin);
  const std::int64_t bytes = x.size() / (shape[0] * length) * detail::bytes_of(x.dtype());
  Array part = Array::zeros(Shape(shape), x.dtype());
  for (std::int64_t row = 0; row < shape[0]; ++row) {
    detail::copy_bytes(detail::as_bytes(part.mutable_data()) + row * shape[1] * bytes,
                       detail::as_bytes(x.data()) + (row * length + begin) * bytes,
                       shape[1] * bytes);
  }
  return part;
}

std::vector<Array> run_piece(Predictor& stream, const std::vector<Array>& inputs,
                             std::int64_t begin, std::int64_t end) {
  std::int64_t rows = 1;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Array piece = stream.is_streamed(i) ? steps_between(inputs[i], begin, end) : inputs[i];
    if (stream.is_streamed(i)) rows = piece.shape()[0];
    detail::visit_dtype(piece.dtype(), [&]<class T>(T /*zero*/) {
      std::ranges::copy(piece.values<T>(), stream.input<T>(i).begin());
    });
  }
  stream.run(rows, end - begin);
  std::vector<Array> outputs;
  const auto take_next = [&] {
    const std::size_t i = outputs.size();
    outputs.push_back(Array::borrow(stream.output<float>(i).data(), stream.output_shape(i)).copy());
  };
  while (!refuses(take_next, {"has no output"})) continue;
  return outputs;
}

testing::AssertionResult streams_in_pieces(const Model& model, const std::vector<Array>& inputs,
                                           const std::vector<int>& pieces,
                                           PredictorOptions options) {
  options.streaming = true;
  options.max_steps = std::ranges::max(pieces);
  options.max_batch_size = inputs[0].shape()[0];
  Predictor stream = model.predictor(options);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!stream.is_streamed(i)) stream.resize_input(i, inputs[i].shape());
  }
  const std::int64_t length = inputs[0].shape()[1];
  const bool is_free = model.inputs()[0].shape()[1] == None;
  const Outputs whole = model.predict_on_batch(inputs);
  std::int64_t begin = 0;
  for (const int piece : pieces) {
    const std::int64_t end = begin + piece;
    const std::vector<Array> got = run_piece(stream, inputs, begin, end);
    for (std::size_t i = 0; i < whole.size(); ++i) {
      Array want = whole[i];
      if (want.shape().rank() > 1 && want.shape()[1] == length) {
        want = steps_between(want, begin, end);
      } else if (end < length) {
        if (!is_free || end == 0) continue;
        std::vector<Array> so_far = inputs;
        for (std::size_t k = 0; k < inputs.size(); ++k)
          so_far[k] = stream.is_streamed(k) ? steps_between(inputs[k], 0, end) : inputs[k];
        want = model.predict_on_batch(so_far)[i];
      }
      if (testing::AssertionResult same = near(got.at(i), want, 1e-4); !same)
        return same << " in output " << i << ", steps " << begin << " to " << end;
    }
    begin = end;
  }
  return begin == length ? testing::AssertionSuccess()
                         : testing::AssertionFailure() << "the pieces have " << begin << " steps";
}

testing::AssertionResult refuses_to_stream(const Model& model,
                                           const std::vector<std::string>& words) {
  return refuses([&] { model.predictor({.streaming = true}); }, words);
}

Layer causal_attention(const Layer& attention) {
  return Lambda([attention](Tensor x) { return x + attention(x, x, {.use_causal_mask = true}); });
}

Layer learned_positions(std::int64_t count, std::int64_t width) {
  const Embedding table(count, width, {.embeddings_initializer = "he_normal"});
  return Lambda([table](Tensor x) { return x + table(ops::arange(ops::shape(x)[1])); });
}

}  // namespace switchyard::tests
