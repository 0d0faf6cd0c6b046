#include "support/exported.hpp"

#include "core/elements.hpp"
#include "core/weight_memory.hpp"
#include "files/for_runtime.hpp"

namespace switchyard::tests {
namespace {

using namespace detail;

Index rows_of(const std::vector<Array>& inputs) {
  return !inputs.empty() && inputs[0].shape().rank() > 0 ? Index{inputs[0].shape()[0]} : 1;
}

std::vector<Array> run_predictor(Predictor& predictor, const Model& model,
                                 const std::vector<Array>& inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    predictor.resize_input(i, inputs[i].shape());
    visit_dtype(inputs[i].dtype(), [&]<class T>(T) {
      std::ranges::copy(inputs[i].values<T>(), predictor.input<T>(i).begin());
    });
  }
  predictor.run(rows_of(inputs));
  std::vector<Array> outputs;
  for (const Tensor& output : model.outputs()) {
    const std::size_t i = outputs.size();
    visit_dtype(output.dtype(), [&]<class T>(T) {
      outputs.push_back(
          Array::borrow(predictor.output<T>(i).data(), predictor.output_shape(i)).copy());
    });
  }
  return outputs;
}

testing::AssertionResult same_values(const Array& got, const Array& want) {
  if (got.dtype() != want.dtype()) return testing::AssertionFailure() << "the dtype differs";
  // Products in float64 are plain loops there, and OpenBLAS's here.
  const testing::AssertionResult close = near(got, want, want.dtype() == float64 ? 1e-11 : 0);
  if (!close || is_real(want.dtype()) || bytes_in(got) == bytes_in(want)) return close;
  return testing::AssertionFailure() << got << " is not " << want;
}

}  // namespace

void must(sy_status status) {
  if (status != SY_OK) throw Error(sy_last_error());
}

std::string exported_bytes(const Model& model) {
  std::string bytes;
  write_safetensors(export_of(model), [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

Runtime open_bytes(const std::string& bytes, sy_options options) {
  options.size = sizeof options;
  sy_predictor* predictor = nullptr;
  must(sy_open_memory(bytes.data(), bytes.size(), &options, &predictor));
  return {predictor, sy_close};
}

Runtime open_exported(const Model& model, sy_options options) {
  return open_bytes(exported_bytes(model), options);
}

void feed_runtime(sy_predictor* predictor, const std::vector<Array>& inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Dims shape(inputs[i].shape());
    must(sy_resize_input(predictor, i, shape.begin(), shape.rank()));
    sy_tensor input{};
    must(sy_input(predictor, i, &input));
    convert(inputs[i].data(), inputs[i].dtype(), input.data, static_cast<DType>(input.dtype),
            input.size);
  }
}

std::vector<Array> runtime_outputs(const sy_predictor* predictor) {
  std::vector<Array> outputs;
  for (std::size_t i = 0; i < sy_output_count(predictor); ++i) {
    sy_tensor output{};
    must(sy_output(predictor, i, &output));
    Shape shape;
    for (int axis = 0; axis < output.rank; ++axis) shape.push_back(output.shape[axis]);
    outputs.push_back(Array::borrow(output.data, shape, static_cast<DType>(output.dtype)).copy());
  }
  return outputs;
}

std::vector<Array> run_runtime(sy_predictor* predictor, const std::vector<Array>& inputs) {
  feed_runtime(predictor, inputs);
  must(sy_run(predictor, rows_of(inputs)));
  return runtime_outputs(predictor);
}

testing::AssertionResult same_after_export(const Model& model,
                                           const std::vector<std::vector<Array>>& feeds) {
  constexpr std::uint64_t seed = 7;
  Predictor predictor = model.predictor();
  predictor.set_random_seed(seed);
  const Runtime runtime = open_exported(model);
  must(sy_set_random_seed(runtime.get(), seed));
  std::string last_error = "there is no feed";
  bool has_run = false;
  for (const std::vector<Array>& feed : feeds) {
    std::vector<Array> got, want;
    last_error = error_of([&] { want = run_predictor(predictor, model, feed); });
    const std::string own_error = error_of([&] { got = run_runtime(runtime.get(), feed); });
    if (own_error != last_error || got.size() != want.size())
      return testing::AssertionFailure() << '"' << own_error << "\", not \"" << last_error << '"';
    has_run |= last_error.empty();
    for (std::size_t i = 0; i < want.size(); ++i) {
      if (auto same = same_values(got[i], want[i]); !same) return same << " in output " << i;
    }
  }
  return has_run ? testing::AssertionSuccess() : testing::AssertionFailure() << last_error;
}

std::vector<std::vector<Array>> with_fewer_rows(const std::vector<Array>& feed,
                                                std::size_t batched) {
  std::vector<std::vector<Array>> feeds{feed};
  for (int rows = 0; rows < 2 && batched > 0; ++rows) {
    feeds.push_back(feed);
    for (std::size_t i = 0; i < batched; ++i) feeds.back()[i] = feed[i].rows(0, rows);
  }
  return feeds;
}

}  // namespace switchyard::tests
