#include "files/missing.hpp"

#include "files/keras_ops.hpp"
#include "files/reader.hpp"

namespace switchyard::detail {
namespace {

std::string without(std::string text, const std::string& part) {
  if (const std::size_t at = text.find(part); at != std::string::npos) text.erase(at, part.size());
  return text;
}

// Tries each layer and op by itself.
class Search {
 public:
  Search(KerasVersion written_by, const LoadOptions& options)
      : options_(options), reader_(options, {.is_rehearsal = true, .written_by = written_by}) {}

  void visit(const Config& object) {
    const Config& config = object.get("config");
    const Config& kind = object.get("class_name");
    if (has_stand_in(kind) || has_stand_in(config.get("name"))) return;
    if ((kind == "Sequential" || kind == "Functional") && config.get("layers").is_list()) {
      for (const Config& entry : config.at("layers").list()) visit(entry);
      return;
    }
    if (kind == "TimeDistributed") return visit(config.get("layer"));
    const std::string error = error_of([&] { read(object); });
    // One of each kind is enough.
    const std::string key =
        without(error, to_string(config.get("name"))) + to_string(config.get("function"));
    if (!error.empty() && seen_.insert(key).second) errors.push_back(error);
  }

  std::vector<std::string> errors;

 private:
  struct NeedsTensor {};

  bool has_stand_in(const Config& name) const {
    return name.is_text() && options_.custom_layers.contains(name.text());
  }

  void read(const Config& object) {
    if (is_input_layer(object)) return (void)reader_.read_input_layer(object);
    if (!is_op_entry(object)) return (void)reader_.read(object);
    // An op that gets as far as asking for a tensor is one that we have.
    try {
      call_keras_op(object, object.at("inbound_nodes").at(0),
                    [](const Config&) -> Tensor { throw NeedsTensor{}; });
    } catch (const NeedsTensor&) {
      return;
    }
  }

  const LoadOptions& options_;
  LayerReader reader_;
  LayerReader::Level inside_a_model_{reader_};
  std::set<std::string> seen_;
};

}  // namespace

void refuse_all_that_is_missing(const Config& model, KerasVersion written_by,
                                const LoadOptions& options) {
  Search search(written_by, options);
  search.visit(model);
  std::vector<std::string>& errors = search.errors;
  const std::size_t count = errors.size();
  if (count < 2) return;
  constexpr std::size_t most_listed = 100;
  errors.resize(std::min(count, most_listed));
  const std::string advice = std::string("; ") + stand_in_advice;
  bool takes_stand_ins = false;
  for (std::size_t i = 0; i < errors.size(); ++i) {
    takes_stand_ins = takes_stand_ins || errors[i].ends_with(advice);
    errors[i] = fmt::format("({}) {}", i + 1, without(errors[i], advice));
  }
  fail("{} parts of it cannot be read: {}{}", count, join(errors, "; "),
       takes_stand_ins ? ". A missing layer can have a C++ stand-in: see LoadOptions::custom_layers"
                       : "");
}

}  // namespace switchyard::detail
