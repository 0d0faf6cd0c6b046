#include <charconv>
#include <switchyard/saving.hpp>

#include "files/compile_config.hpp"
#include "files/constants.hpp"
#include "files/extra.hpp"
#include "files/for_runtime.hpp"
#include "files/format.hpp"
#include "files/json.hpp"
#include "files/legacy.hpp"
#include "files/members.hpp"
#include "files/missing.hpp"
#include "files/named_weights.hpp"
#include "files/obstacle.hpp"
#include "files/optimizer_state.hpp"
#include "files/reader.hpp"
#include "files/vocabularies.hpp"
#include "files/weights.hpp"
#include "io/files.hpp"
#include "io/terminal.hpp"

namespace switchyard {
namespace detail {
namespace {

// For a file that does not say.
constexpr KerasVersion latest_keras{3, 15};

// All of a model file but its weights.
struct Description {
  Config root;
  Config extra{};
  KerasVersion version = latest_keras;
  bool is_archive = true;
};

KerasVersion parse_version(const std::string& text) {
  KerasVersion version;
  const char* const end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, version.major);
  require(result.ec == std::errc(), "\"{:.20}\" is not a version of Keras", text);
  if (result.ptr != end) std::from_chars(result.ptr + 1, end, version.minor);
  return version;
}

Description describe_archive(const OpenMember& open, const LoadLimits& limits) {
  Description description;
  description.extra = read_extra(open, limits);
  description.root = json_member(open, config_member, limits);
  require(description.root.is_dict(), "the archive has no model in {}", config_member);
  const Config version = json_member(open, metadata_member, limits).get("keras_version");
  if (version.is_text()) description.version = parse_version(version.text());
  return description;
}

Description describe_h5(const Hdf5Reader& file, const LoadLimits& limits) {
  const auto json_attribute = [&](const char* name) {
    const std::vector<std::string> texts = file.texts("", name);
    return texts.empty() ? Config()
                         : in_context(name, [&] { return parse_json(texts[0], limits); });
  };
  Description description{.root = json_attribute("model_config"), .is_archive = false};
  require(description.root.is_dict(),
          "it holds no model; for a file of weights, build the model and call load_weights");
  description.root["compile_config"] = json_attribute("training_config");
  std::vector<std::string> version = file.texts("", "keras_version");
  if (version.empty()) version = file.texts("model_weights", "keras_version");
  require(!version.empty(), "it does not say which version of Keras wrote it");
  description.version = parse_version(version[0]);
  return description;
}

// Whether any object in `value` is such.
bool holds(const Config& value, bool (*is_such)(const Config&)) {
  const auto search = [&](const Config& part) { return holds(part, is_such); };
  if (value.is_list()) return std::ranges::any_of(value.list(), search);
  return value.is_dict() &&
         (is_such(value) ||
          std::ranges::any_of(value.dict(), search, &Config::Dict::value_type::second));
}

bool is_stateful(const Config& object) { return object.get("stateful") == true; }

bool makes_mask(const Config& object) {
  return object.get("mask_zero") == true || object.get("class_name") == "Masking" ||
         object.get("mask").is_dict();
}

// Keras 3 does not write its version there, and neither did the first releases of Keras 1.
Description describe_json(const std::string& json, const LoadLimits& limits) {
  Description description{.root = parse_json(json, limits)};
  const Config& root = description.root;
  require(root.get("class_name").is_text(), "it describes no model");
  if (root.get("keras_version").is_text()) {
    description.version = parse_version(root.at("keras_version").text());
  } else if (holds(root, [](const Config& c) { return !c.get("input_dtype").is_null(); })) {
    description.version = {1, 0};
  } else if (holds(root, [](const Config& c) { return !c.get("batch_input_shape").is_null(); })) {
    description.version = {2, 15};
  }
  return description;
}

// Brings `description` into today's form.
LayerReader::Source prepare(Description& description, const LoadOptions& options,
                            Index weight_bytes) {
  Config& root = description.root;
  restore_model_class(root);
  if (!description.extra.is_null()) return {.weight_bytes = weight_bytes, .keeps_batch_size = true};
  modernise(root, description.version.major);
  // A stateful layer has a state for each row, so there the batch size is part of the model.
  return {.weight_bytes = weight_bytes,
          .keeps_batch_size = holds(root, is_stateful),
          .written_by = description.version,
          .has_masks = holds(root, makes_mask) || !options.custom_layers.empty()};
}

struct ReadModel {
  Model model;
  Folders folders;
};

ReadModel read_layers(const Config& root, const LayerReader::Source& source,
                      const LoadOptions& options) {
  try {
    LayerReader reader(options, source);
    Model model = reader.read_model(root);
    return {std::move(model), reader.folders()};
  } catch (const Error&) {
    if (source.written_by.is_keras()) refuse_all_that_is_missing(root, source.written_by, options);
    throw;
  }
}

Model build(Description description, Hdf5Reader file, const LoadOptions& options,
            const OpenMember& open = {}) {
  const LayerReader::Source source = prepare(description, options, file.bytes());
  Config& root = description.root;
  const Config& extra = description.extra;
  if (!extra.is_null()) insert_constants(root, read_constants(extra.get("constants"), file));
  const ReadModel read = read_layers(root, source, options);
  Model model = read.model;
  const std::vector<Place> places = places_of(model, read.folders);
  if (open) read_vocabularies(places, open, file, options.limits.max_config_bytes);
  refuse_awaited_vocabularies(model);
  Mismatches refused;
  read_weights(description.is_archive ? find_weights(places, file, refused)
                                      : find_named_weights(places, file),
               file);
  if (!extra.is_null())
    in_context(extra_member, [&] { read_extra_state(impl_of(model), places, extra); });
  if (!options.compile) return model;
  read_compile_config(model, root, extra);
  const std::vector<std::string> slots = optimizer_paths(file);
  if (!file.has_replacements()) {
    read_optimizer_state(model, places, {file, slots, root.get("compile_config"), extra});
  } else if (!slots.empty()) {
    log_warning(fmt::format("the optimizer of \"{}\" starts afresh (the weights were converted)",
                            model.name()));
  }
  return model;
}

Model load(const OpenMember& open, const LoadOptions& options) {
  Description description = describe_archive(open, options.limits);
  return build(std::move(description), Hdf5Reader(open_weights_member(open, options.limits)),
               options, open);
}

Model load(const SharedBytes& bytes, const LoadOptions& options) {
  const LoadLimits& limits = options.limits;
  require(bytes->size() <= limits.max_file_bytes,
          "it has {} bytes, more than the limit max_file_bytes = {}", bytes->size(),
          limits.max_file_bytes);
  if (is_safetensors(*bytes)) return model_from_export(*bytes, limits);
  check_kind(*bytes);
  if (Hdf5Reader::recognises(*bytes)) {
    const Hdf5Reader file(bytes);
    return build(describe_h5(file, limits), file, options);
  }
  return load(members_of_archive(bytes), options);
}

Model build_from_json(const std::string& json, const LoadOptions& options) {
  Description description = describe_json(json, options.limits);
  LayerReader::Source source =
      prepare(description, options, options.limits.max_file_bytes / Index{sizeof(float)});
  // No file bounds the weights here, so they are counted first. A stand-in is made only once.
  source.is_rehearsal = true;
  if (options.custom_layers.empty()) read_layers(description.root, source, options);
  source.is_rehearsal = false;
  source.draws_weights = true;
  Model model = read_layers(description.root, source, options).model;
  refuse_awaited_vocabularies(model);
  if (options.compile) read_compile_config(model, description.root, {});
  return model;
}

}  // namespace
}  // namespace detail

using namespace detail;

Model load_model(const std::filesystem::path& path, const LoadOptions& options) {
  const std::string context = "cannot load " + path.string();
  if (is_folder(path))
    return in_context(context, [&] { return load(members_of_folder(path), options); });
  const SharedBytes bytes = open_file(path, {options.limits.max_file_bytes, "max_file_bytes"});
  return in_context(context, [&] { return load(bytes, options); });
}

Model load_model(std::span<const std::byte> bytes, const LoadOptions& options) {
  return in_context("cannot load the model", [&] {
    return load(borrowed_bytes({reinterpret_cast<const char*>(bytes.data()), bytes.size()}),
                options);
  });
}

Model model_from_json(const std::string& json, const LoadOptions& options) {
  return in_context("cannot read the model's JSON", [&] { return build_from_json(json, options); });
}

}  // namespace switchyard
