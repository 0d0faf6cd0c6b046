#include <switchyard/runtime.h>

#include <cstring>

#include "compiler/session.hpp"
#include "core/random.hpp"
#include "exports/export_file.hpp"
#include "graph/leaves.hpp"

using namespace switchyard;
using namespace switchyard::detail;

struct sy_predictor {
  // What the copies share.
  struct Description {
    std::vector<bool> input_is_text{};
    std::vector<Type> outputs{};
    ModelMetadata metadata{};
  };

  Session session;
  std::shared_ptr<const Description> description;
};

namespace {

static_assert(SY_MAX_RANK == Shape::max_rank);
static_assert(SY_BOOL == static_cast<int>(boolean) && SY_UINT8 == static_cast<int>(uint8) &&
              SY_INT32 == static_cast<int>(int32) && SY_INT64 == static_cast<int>(int64) &&
              SY_FLOAT32 == static_cast<int>(float32) && SY_FLOAT64 == static_cast<int>(float64));

// It has no destructor, which would keep a plug-in from being unloaded.
constinit thread_local std::array<char, 1024> last_error{};

sy_status failed(std::string_view message) {
  std::size_t length = std::min(message.size(), last_error.size() - 1);
  // Never half a character.
  while (length > 0 && length < message.size() && (message[length] & 0xC0) == 0x80) --length;
  last_error[message.copy(last_error.data(), length)] = '\0';
  return SY_ERROR;
}

template <class Action>
sy_status guarded(const Action& action) {
  try {
    action();
    return SY_OK;
  } catch (const std::bad_alloc&) {
    return failed("out of memory");
  } catch (const std::exception& error) {
    return failed(error.what());
  }
}

template <class T>
T& given(T* pointer, const char* name) {
  require(pointer != nullptr, "{} is NULL", name);
  return *pointer;
}

// The caller may have been compiled for another release, whose struct is shorter or longer.
sy_options options_from(const sy_options* callers) {
  sy_options options{};
  if (callers == nullptr) return options;
  constexpr std::size_t largest_size = 4096;
  require(callers->size >= sizeof options.size && callers->size <= largest_size,
          "options.size is {}; set it to sizeof(sy_options)", callers->size);
  const std::string_view bytes(reinterpret_cast<const char*>(callers), callers->size);
  require(bytes.find_first_not_of('\0', sizeof options) == std::string_view::npos,
          "an option is set that release {} does not have", sy_version());
  std::memcpy(&options, callers, std::min(callers->size, sizeof options));
  return options;
}

ExportLimits limits_from(const sy_options& options) {
  ExportLimits limits;
  if (options.max_file_bytes != 0) limits.max_file_bytes = options.max_file_bytes;
  if (options.max_config_bytes != 0) limits.max_config_bytes = options.max_config_bytes;
  if (options.max_nesting != 0) limits.max_nesting = options.max_nesting;
  if (options.max_ops != 0) limits.max_ops = options.max_ops;
  return limits;
}

sy_predictor* new_predictor(Export model, const sy_options& options) {
  SessionOptions settings{.input_names = model.input_names,
                          .output_names = model.output_names,
                          .most_rows = options.max_batch_size != 0 ? options.max_batch_size : 1,
                          .empties_variables = true,
                          .seed = next_seed()};
  if (options.max_steps != 0) {
    std::vector<std::string> streamed;
    for (const char* const* name = options.streamed_inputs; name && *name; ++name)
      streamed.emplace_back(*name);
    settings.stream = stream_request(model.input_names, streamed, options.max_history);
    settings.most_steps = options.max_steps;
  } else {
    require(options.max_history == 0 && options.streamed_inputs == nullptr,
            "max_history and streamed_inputs need max_steps");
  }
  auto description = std::make_shared<sy_predictor::Description>();
  for (const Tensor& input : model.function.parameters)
    description->input_is_text.push_back(is_text_placeholder(input));
  for (const Tensor& output : model.function.results)
    description->outputs.push_back(type_of(output));
  description->metadata = std::move(model.metadata);
  return new sy_predictor{Session(model.function, std::move(settings)), std::move(description)};
}

sy_tensor tensor_of(const std::string& name, DType dtype, const Dims& shape) {
  sy_tensor tensor{};
  tensor.name = name.c_str();
  tensor.dtype = static_cast<sy_dtype>(dtype);
  tensor.rank = shape.rank();
  for (int axis = 0; axis < shape.rank(); ++axis)
    tensor.shape[axis] = std::max(shape[axis], unknown_size);
  return tensor;
}

}  // namespace

sy_status sy_open(const char* path, const sy_options* options, sy_predictor** predictor) {
  return guarded([&] {
    given(predictor, "predictor") = nullptr;
    const std::string_view name = &given(path, "path");
    in_context(fmt::format("cannot open {}", name), [&] {
      const sy_options settings = options_from(options);
      const std::u8string utf8(name.begin(), name.end());
      *predictor = new_predictor(read_export(utf8, limits_from(settings)), settings);
    });
  });
}

sy_status sy_open_memory(const void* bytes, size_t size, const sy_options* options,
                         sy_predictor** predictor) {
  return guarded([&] {
    given(predictor, "predictor") = nullptr;
    require(bytes != nullptr || size == 0, "bytes is NULL");
    in_context("cannot open the model", [&] {
      const sy_options settings = options_from(options);
      *predictor = new_predictor(read_export(bytes, size, limits_from(settings)), settings);
    });
  });
}

sy_status sy_copy(const sy_predictor* original, sy_predictor** copy) {
  return guarded([&] {
    given(copy, "copy") = nullptr;
    *copy = new sy_predictor(given(original, "original"));
  });
}

void sy_close(sy_predictor* predictor) { delete predictor; }

size_t sy_input_count(const sy_predictor* predictor) {
  return predictor != nullptr ? predictor->session.options().input_names.size() : 0;
}

size_t sy_output_count(const sy_predictor* predictor) {
  return predictor != nullptr ? predictor->session.options().output_names.size() : 0;
}

const char* sy_metadata(const sy_predictor* predictor, const char* key, size_t index) {
  if (predictor == nullptr || key == nullptr) return nullptr;
  const ModelMetadata& metadata = predictor->description->metadata;
  const auto found = metadata.find(key);
  const bool exists = found != metadata.end() && index < found->second.size();
  return exists ? found->second[index].c_str() : nullptr;
}

sy_status sy_input(sy_predictor* predictor, size_t index, sy_tensor* input) {
  return guarded([&] {
    Session& session = given(predictor, "predictor").session;
    const std::vector<std::string>& names = session.options().input_names;
    check_position("input", static_cast<Index>(index), names);
    const Type type = session.input_type(index);
    given(input, "input") = tensor_of(names[index], type.dtype, type.shape);
    input->has_rows = session.has_rows(index) ? 1 : 0;
    input->is_text = predictor->description->input_is_text[index] ? 1 : 0;
    input->is_streamed = session.is_streamed(index) ? 1 : 0;
    if (!type.shape.known()) return;
    input->data = session.input(index).mutable_data();
    input->size = session.input(index).size();
  });
}

sy_status sy_resize_input(sy_predictor* predictor, size_t index, const int64_t* shape,
                          int32_t rank) {
  return guarded([&] {
    Session& session = given(predictor, "predictor").session;
    check_position("input", static_cast<Index>(index), session.options().input_names);
    require(rank == 0 || (rank > 0 && shape != nullptr), "needs a shape and its rank");
    Dims sizes;
    for (int axis = 0; axis < rank; ++axis) {
      require(shape[axis] >= 0, "a size cannot be {}", shape[axis]);
      sizes.push_back(shape[axis]);
    }
    session.resize_input(index, sizes.to_shape());
  });
}

sy_status sy_run(sy_predictor* predictor, int64_t rows) {
  return guarded([&] { given(predictor, "predictor").session.run(rows, 1); });
}

sy_status sy_run_steps(sy_predictor* predictor, int64_t rows, int64_t steps) {
  return guarded([&] {
    Session& session = given(predictor, "predictor").session;
    require(session.options().stream.has_value(),
            "this predictor takes whole sequences; open it with max_steps to run steps");
    session.run(rows, steps);
  });
}

sy_status sy_output(const sy_predictor* predictor, size_t index, sy_tensor* output) {
  return guarded([&] {
    const Session& session = given(predictor, "predictor").session;
    const std::vector<std::string>& names = session.options().output_names;
    check_position("output", static_cast<Index>(index), names);
    const Value* result = session.has_results() ? &session.result(index) : nullptr;
    const Type& declared = predictor->description->outputs[index];
    const Type& type = result != nullptr ? *result : declared;
    given(output, "output") = tensor_of(names[index], type.dtype, type.shape);
    output->has_rows = declared.shape.rank() > 0 && declared.shape[0] == batch_rows ? 1 : 0;
    output->is_streamed = session.step_axis(index) ? 1 : 0;
    if (result == nullptr) return;
    output->data = result->data;
    output->size = result->size;
  });
}

sy_status sy_reset_states(sy_predictor* predictor) {
  return guarded([&] { given(predictor, "predictor").session.reset_states(); });
}

sy_status sy_set_random_seed(sy_predictor* predictor, uint64_t seed) {
  return guarded([&] { given(predictor, "predictor").session.set_random_seed(seed); });
}

const char* sy_last_error() { return last_error.data(); }

const char* sy_version() { return SWITCHYARD_VERSION; }
