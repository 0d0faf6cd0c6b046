#include <bit>
#include <charconv>
#include <switchyard/saving.hpp>

#include "files/archive.hpp"
#include "files/branch_keys.hpp"
#include "files/compile_config.hpp"
#include "files/constants.hpp"
#include "files/extra.hpp"
#include "files/format.hpp"
#include "files/json.hpp"
#include "files/legacy.hpp"
#include "files/named_weights.hpp"
#include "files/optimizer_state.hpp"
#include "files/reader.hpp"
#include "files/values.hpp"
#include "files/weights.hpp"
#include "graph/leaves.hpp"
#include "io/files.hpp"

namespace switchyard {
namespace detail {
namespace {

// All of a model file but its weights.
struct Description {
  Config root;
  Config extra{};
  int keras_version = 3;
  bool is_archive = true;
};

int major_version(const std::string& text) {
  int major = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), major);
  require(result.ec == std::errc(), "\"{:.20}\" is not a version of Keras", text);
  return major;
}

// Null if there is no such member.
Config json_member(const Archive& archive, const char* name, const LoadLimits& limits) {
  const SharedBytes text = archive.open(name, limits.max_config_bytes, "max_config_bytes");
  if (text == nullptr) return {};
  return in_context(name, [&] { return parse_json(text->part(0, text->size()), limits); });
}

Config read_extra(const Archive& archive, const LoadLimits& limits) {
  Config extra = json_member(archive, extra_member, limits);
  if (extra.is_null()) return extra;
  const Index version =
      in_context(extra_member, [&] { return extra.at("format_version").integer(); });
  require(version <= format_version,
          "it has format version {}, from a newer switchyard; this one reads up to version {}",
          version, format_version);
  return extra;
}

SharedBytes weights_of(const Archive& archive, const LoadLimits& limits) {
  SharedBytes bytes = archive.open(weights_member, limits.max_file_bytes, "max_file_bytes");
  require(bytes != nullptr, "the archive has no {}", weights_member);
  return bytes;
}

Description describe_archive(const Archive& archive, const LoadLimits& limits) {
  Description description;
  description.extra = read_extra(archive, limits);
  description.root = json_member(archive, config_member, limits);
  require(description.root.is_dict(), "the archive has no model in {}", config_member);
  const Config version = json_member(archive, metadata_member, limits).get("keras_version");
  if (version.is_text()) description.keras_version = major_version(version.text());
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
  description.keras_version = major_version(version[0]);
  return description;
}

bool is_stateful(const Config& value) {
  if (value.is_list()) return std::ranges::any_of(value.list(), is_stateful);
  return value.is_dict() && (value.get("stateful") == true || is_stateful(value.get("config")) ||
                             is_stateful(value.get("layers")) || is_stateful(value.get("layer")));
}

void read_weights(const WeightPaths& paths, const Hdf5Reader& file) {
  for (const auto& entry : paths)
    in_context(entry.first.name(), [&] { file.read(entry.second, weight_of(entry.first).value); });
}

Model build(Description description, const Hdf5Reader& file, const LoadOptions& options) {
  Config& root = description.root;
  const Config& extra = description.extra;
  if (extra.is_null()) modernise(root, description.keras_version);
  if (!extra.is_null()) insert_constants(root, read_constants(extra.get("constants"), file));
  // A stateful layer has a state for each row, so there the batch size is part of the model.
  LayerReader reader(options, {file.bytes(), !extra.is_null() || is_stateful(root)});
  Model model = reader.read_model(root);
  const std::vector<Place> places = places_of(model, reader.folders());
  Mismatches refused;
  read_weights(description.is_archive ? find_weights(places, file, refused)
                                      : find_named_weights(places, file),
               file);
  if (!extra.is_null())
    in_context(extra_member, [&] { read_extra_state(impl_of(model), places, extra); });
  if (!options.compile) return model;
  read_compile_config(model, root, extra);
  read_optimizer_state(model, places,
                       {file, optimizer_paths(file), root.get("compile_config"), extra});
  return model;
}

void check_kind(const Bytes& bytes) {
  require(bytes.size() > 0, "it is empty");
  require(Archive::recognises(bytes) || Hdf5Reader::recognises(bytes),
          "it is neither a .keras archive nor an HDF5 file");
}

Model load(const SharedBytes& bytes, const LoadOptions& options) {
  const LoadLimits& limits = options.limits;
  require(bytes->size() <= limits.max_file_bytes,
          "it has {} bytes, more than the limit max_file_bytes = {}", bytes->size(),
          limits.max_file_bytes);
  check_kind(*bytes);
  if (Hdf5Reader::recognises(*bytes)) {
    const Hdf5Reader file(bytes);
    return build(describe_h5(file, limits), file, options);
  }
  const Archive archive(bytes);
  Description description = describe_archive(archive, limits);
  return build(std::move(description), Hdf5Reader(weights_of(archive, limits)), options);
}

void load_weights_into(const Model& model, SharedBytes bytes, Mismatches& mismatches) {
  check_kind(*bytes);
  Survey::Order order = Survey::Order::of_model;
  if (Archive::recognises(*bytes)) {
    const Archive archive(bytes);
    if (!read_extra(archive, {}).is_null()) order = Survey::Order::of_saved_graph;
    bytes = weights_of(archive, {});
  }
  const Hdf5Reader file(bytes);
  const Survey survey(model, order);
  const std::vector<Place> places =
      follow_branch_keys(places_of(model, survey.folders()), survey, file);
  const bool is_older = has_named_groups(file);
  if (!is_older) find_other_layers(places, file, mismatches);
  WeightPaths paths =
      is_older ? match_named_weights(places, file) : find_weights(places, file, mismatches);
  if (mismatches.skips) drop_misfits(paths, places, file, mismatches);
  // A bad file must change nothing, and there may be no room for a second set of weights.
  for (const auto& entry : paths) {
    in_context(entry.first.name(),
               [&] { file.rehearse_read(entry.second, weight_of(entry.first).value); });
  }
  read_weights(paths, file);
}

}  // namespace
}  // namespace detail

using namespace detail;

Model load_model(const std::filesystem::path& path, const LoadOptions& options) {
  const SharedBytes bytes = open_file(path, options.limits.max_file_bytes);
  return in_context("cannot load " + path.string(), [&] { return load(bytes, options); });
}

Model load_model(std::span<const std::byte> bytes, const LoadOptions& options) {
  return in_context("cannot load the model", [&] {
    return load(borrowed_bytes({reinterpret_cast<const char*>(bytes.data()), bytes.size()}),
                options);
  });
}

void Model::load_weights(const std::filesystem::path& path) const { load_weights(path, {}); }

std::vector<SkippedWeight> Model::load_weights(const std::filesystem::path& path,
                                               const LoadWeightsOptions& options) const {
  const SharedBytes bytes = open_file(path);
  Mismatches mismatches{.skips = options.skip_mismatch};
  in_context("cannot load weights from " + path.string(),
             [&] { load_weights_into(*this, bytes, mismatches); });
  return std::move(mismatches.skipped);
}

}  // namespace switchyard
