// Reads the input as an export, and again as the graph of one, since few inputs pass the checksum.
// A graph that is small enough also runs, whole and as a stream.
#include <cstddef>
#include <cstdint>
#include <random>

#include "compiler/session.hpp"
#include "exports/export_file.hpp"
#include "graph/ordering.hpp"
#include "kernels/attention/attention.hpp"
#include "ops/listing.hpp"
#include "ops/loop/loop.hpp"
#include "ops/registry.hpp"
#include "passes/measure.hpp"

namespace switchyard::detail {
namespace {

constexpr ExportLimits limits{.max_config_bytes = 1 << 20, .max_nesting = 8, .max_ops = 2000};

// Named by their dtype and shape, such as "F32_2_8".
NamedArrays tensors_named_in(std::string_view text) {
  constexpr std::string_view key = R"("tensor":")";
  NamedArrays tensors;
  for (std::size_t at = text.find(key); at != std::string_view::npos; at = text.find(key, at)) {
    at += key.size();
    const std::string_view name = text.substr(at, text.find('"', at) - at);
    Dims shape;
    for (std::size_t i = name.find('_'); i != std::string_view::npos; i = name.find('_', i + 1))
      shape.push_back(i + 1 < name.size() ? name[i + 1] & 15 : 0);
    require(shape.size() <= 4096, "a tensor is too large");
    tensors.emplace(name, Array::from(std::vector(shape.size(), 1), shape.to_shape())
                              .astype(stored_dtype(name.substr(0, name.find('_')))));
  }
  return tensors;
}

// A valid graph may ask for any amount of memory, or never end.
bool is_cheap(const Function& function, const std::vector<Dims>& shapes) {
  const Measures measures(function, shapes);
  bool cheap = true;
  visit_nested(function, [&](const Node& node) {
    const auto is_small = [](Index size) { return size >= 0 && size <= 64; };
    for (const Tensor& output : node.outputs()) {
      const Dims shape = measures.of(output);
      cheap &= shape.ranked() && std::ranges::all_of(shape, is_small) && shape.size() < 100'000;
    }
    if (!node.is(loop_op)) return;
    const auto& turns = node_of(node.inputs[1]).known;
    cheap &= turns && is_small(turns->item<Index>());
  });
  return cheap;
}

// A stream keeps as many steps as a window reaches back.
bool has_short_windows(const Function& function) {
  bool found = false;
  visit_nested(function, [&](const Node& node) {
    for (const Index value : saved_attributes(node).ints) {
      const bool is_no_window = node.op->name == "attention" && value == AttentionSpec::unlimited;
      found |= value > 1000 && !is_no_window;
    }
  });
  return !found;
}

void read_and_run(std::string_view text, bool streams) {
  const NamedFunction graph = read_graph_text(text, tensors_named_in(text), limits);
  constexpr Index free_size = 3;
  std::vector<Dims> shapes;
  for (const Tensor& input : graph.function.parameters) {
    Dims& shape = shapes.emplace_back();
    for (const Index size : dims_of(input)) shape.push_back(size < 0 ? free_size : size);
    if (shape.size() > 10'000) return;
  }
  if (!is_cheap(graph.function, shapes) || (streams && !has_short_windows(graph.function))) return;
  SessionOptions options{.input_names = graph.input_names, .most_rows = free_size};
  if (streams) options.stream = StreamRequest{.max_history = 8};
  Session session(graph.function, options);
  for (std::size_t i = 0; i < shapes.size(); ++i) session.resize_input(i, shapes[i].to_shape());
  for (const Index rows : {free_size, Index{0}}) session.run(rows, 1);
}

// Changes a number, an op or a dtype, and so keeps the JSON whole, which changing bytes seldom
// does.
void change_a_word(std::string& text, std::minstd_rand& random) {
  const auto replace = [&](std::size_t begin, const char* enders, std::string_view word) {
    if (begin < text.size()) text.replace(begin, text.find_first_of(enders, begin) - begin, word);
  };
  const auto after = [&](std::string_view key) {
    const std::size_t found = text.find(key, random() % text.size());
    return found == std::string::npos ? found : found + key.size();
  };
  constexpr std::array extremes{"-1", "-2", "2147483647", "9223372036854775807", "1,1", ""};
  const std::size_t digit = text.find_first_of("0123456789", random() % text.size());
  switch (random() % 8) {
    case 0: return replace(after(R"("op":")"), "\"", all_ops()[random() % all_ops().size()]->name);
    case 1:
      return replace(after(random() % 2 == 0 ? R"("tensor":")" : R"("dtype":")"), "\"_",
                     stored_name(static_cast<DType>(random() % 6)));
    case 2: return replace(digit, ",]\"_", extremes[random() % extremes.size()]);
    default: return replace(digit, ",]\"_", std::to_string(random() % (2U << random() % 6)));
  }
}

}  // namespace
}  // namespace switchyard::detail

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t room, unsigned seed) {
  std::minstd_rand random(seed);
  if (size == 0 || data[0] != '{' || random() % 5 == 0) return LLVMFuzzerMutate(data, size, room);
  std::string text(data, data + size);
  switchyard::detail::change_a_word(text, random);
  return text.copy(reinterpret_cast<char*>(data), room);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace switchyard::detail;
  // A refusal is a right answer.
  error_of([&] { read_export(data, size, limits); });
  for (const bool streams : {false, true})
    error_of([&] { read_and_run({reinterpret_cast<const char*>(data), size}, streams); });
  return 0;
}
