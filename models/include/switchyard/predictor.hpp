#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <switchyard/dtype.hpp>
#include <switchyard/shape.hpp>
#include <vector>

namespace switchyard {

class Model;

namespace detail {
struct Access;
}  // namespace detail

struct PredictorOptions {
  std::int64_t max_batch_size = 1;
  /// 0 means `num_threads()`.
  int threads = 1;
  /// Allows `update_weights`. The weights are then not folded or packed, so runs take longer.
  bool updatable = false;
  /// Axis 1 of the inputs is time, and each run takes the next steps of a sequence. However that is
  /// cut, the outputs are those of `predict` on the whole. Throws, naming the layer, if they cannot
  /// be.
  bool streaming = false;
  /// The most steps in one run of a stream.
  std::int64_t max_steps = 1;
  /// The most steps that attention without a sliding window keeps. 0 means the inputs' fixed
  /// length, or 1,024 if it is free.
  std::int64_t max_history = 0;
  /// The names of the inputs that have steps, if the model leaves that in doubt. Others pass whole.
  std::vector<std::string> streamed_inputs{};
};

/// Runs a snapshot of a model's weights on buffers that it owns: fill the inputs, `run`, read the
/// outputs. A warm run allocates nothing, and on one thread takes no lock. One thread uses a
/// Predictor at a time; a copy shares the weights and has its own buffers, and its own
/// copy of the states.
class Predictor {
 public:
  /// An input or output, by position or by name.
  class Port {
   public:
    template <std::integral T>
    Port(T position) : parts_{static_cast<std::int64_t>(position), {}} {}
    template <std::convertible_to<std::string_view> T>
    Port(const T& name) : parts_{0, std::string_view(name)} {}

   private:
    friend struct detail::Access;
    struct {
      std::int64_t position;
      std::optional<std::string_view> name;
    } parts_;
  };

  Predictor(const Predictor& other);
  Predictor& operator=(const Predictor& other);
  Predictor(Predictor&& other) noexcept;
  Predictor& operator=(Predictor&& other) noexcept;
  ~Predictor();

  /// The row-major buffer of an input, with room for the most rows. It starts as zeros, keeps its
  /// values between runs and is valid until the input is resized. Throws unless T is the dtype.
  template <Element T>
  std::span<T> input(Port port) {
    const Buffer buffer = input_buffer(port, dtype_of<T>);
    return {static_cast<T*>(buffer.data), buffer.size};
  }
  /// Sets the whole shape of an input, with the most rows first. An input with free dimensions
  /// beyond the batch axis and a stream's steps needs this before use. A stream starts again if the
  /// shapes of its states change.
  void resize_input(Port port, const Shape& shape);

  /// Whether a stream takes this input a piece at a time.
  bool is_streamed(Port port) const;

  /// Predicts the first `rows` rows of the inputs. A stream takes one step.
  void run(std::int64_t rows = 1);
  /// Takes the next `steps` steps of a stream. The buffer of each streamed input begins with them,
  /// as an array of shape (rows, steps, ...). If it throws, the stream is where it was.
  void run(std::int64_t rows, std::int64_t steps);

  /// Valid until the next run, but an input that is passed on unchanged is not copied. Throws
  /// unless T is the dtype and the last run succeeded.
  template <Element T>
  std::span<const T> output(Port port) const {
    const Buffer buffer = output_buffer(port, dtype_of<T>);
    return {static_cast<const T*>(buffer.data), buffer.size};
  }
  Shape output_shape(Port port) const;

  /// Takes the present weights of `model`, or of one with the same shapes, without planning again.
  /// Copies keep theirs. Throws unless it is `updatable`.
  void update_weights(const Model& model);
  /// Zeroes this Predictor's copy of the states of stateful layers, and starts a stream again.
  void reset_states();
  /// Each Predictor, and each copy, draws random numbers of its own. Two that are given one seed
  /// draw alike from then on.
  void set_random_seed(std::uint64_t seed);

 private:
  friend class Model;
  struct Impl;
  struct Buffer {
    void* data;
    std::size_t size;
  };

  explicit Predictor(std::unique_ptr<Impl> impl);
  Buffer input_buffer(Port port, DType dtype);
  Buffer output_buffer(Port port, DType dtype) const;

  std::unique_ptr<Impl> impl_;
};

}  // namespace switchyard
