// Reads the input as config.json, from each writer that we know, and writes the model again.
#include <cstddef>
#include <cstdint>

#include "files/compile_config.hpp"
#include "files/json.hpp"
#include "files/legacy.hpp"
#include "files/reader.hpp"
#include "files/writer.hpp"

namespace switchyard::detail {
namespace {

constexpr int ours = 0;

void read_and_write(std::string_view text, int keras_version) {
  const LoadOptions options{
      .limits = {
          .max_config_bytes = 1 << 18, .max_nesting = 8, .max_layers = 100, .max_ops = 5000}};
  Config root = parse_json(text, options.limits);
  if (keras_version != ours) modernise(root, keras_version);
  Model model;
  {
    LayerReader reader(options, {.keeps_batch_size = keras_version == ours});
    model = reader.read_model(root);
    places_of(model, reader.folders());
    read_compile_config(model, root, {});
  }
  to_json(LayerWriter(model).write(model));
}

}  // namespace
}  // namespace switchyard::detail

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  for (const int keras_version : {switchyard::detail::ours, 2, 3}) {
    try {
      switchyard::detail::read_and_write({reinterpret_cast<const char*>(data), size},
                                         keras_version);
    } catch (const switchyard::Error&) {
      continue;  // A refusal is a right answer.
    }
  }
  return 0;
}
