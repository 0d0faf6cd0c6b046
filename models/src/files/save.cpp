#include <switchyard/saving.hpp>

#include "distributed/cluster.hpp"
#include "files/archive.hpp"
#include "files/compile_config.hpp"
#include "files/constants.hpp"
#include "files/extra.hpp"
#include "files/format.hpp"
#include "files/json.hpp"
#include "files/obstacle.hpp"
#include "files/optimizer_state.hpp"
#include "files/reader.hpp"
#include "files/weights.hpp"
#include "files/writer.hpp"
#include "io/files.hpp"
#include "model/functional.hpp"

namespace switchyard {
namespace detail {
namespace {

// Readers look at the major version to tell this layout from that of Keras 2.
constexpr const char* metadata = R"({"keras_version": "3.0.0"})";

struct Contents {
  std::string extra, config;
  SharedBytes weights;
  std::vector<Array> constants;  // Those in `weights`.
};

Contents contents_of(const Model& model, const SaveOptions& options) {
  const auto* functional = layer_as<FunctionalImpl>(model);
  require(functional == nullptr || !functional->is_export(),
          "it was loaded from an export, which has no layers; it can only be exported again");
  LayerWriter writer(model);
  Config config = writer.write(model);
  const std::vector<Place> places = places_of(model, writer.survey().folders());

  Config extra = write_extra_state(impl_of(model), places);
  Hdf5Writer file;
  write_weights(places, writer.survey(), file);
  std::vector<Array> constants = extract_constants(config);
  extra["constants"] = write_constants(constants, file);
  name_after_obstacle(config);
  config["compile_config"] = write_compile_config(model, extra);
  if (options.include_optimizer) write_optimizer_state(model, places, file, extra);
  return {to_json(extra), to_json(config), file.finish(), std::move(constants)};
}

// Only the loader knows how many ops it makes, so it builds the model, without the weights.
void rehearse_loading(const Contents& contents, const LoadLimits& limits) {
  in_context(extra_member, [&] { parse_json(contents.extra, limits); });
  Config root = in_context(config_member, [&] { return parse_json(contents.config, limits); });
  restore_model_class(root);
  insert_constants(root, contents.constants);
  const LoadOptions options{.limits = limits};
  LayerReader(
      options,
      {.weight_bytes = contents.weights->size(), .keeps_batch_size = true, .is_rehearsal = true})
      .read_model(root);
}

// A trial writes the whole temporary file too, since only that shows whether there is room.
void save_archive(const Model& model, const std::filesystem::path& path, const SaveOptions& options,
                  bool is_trial) {
  require(!has_hdf5_extension(path),
          "cannot save {}: models are written as .keras files; see also save_weights",
          path.string());
  if (!is_chief()) return;
  const std::string context = "cannot save " + path.string();
  const std::string refusal = context + ": load_model would refuse it";
  const LoadLimits& limits = options.limits;
  const auto check_size = [&](const char* subject, Index bytes) {
    require(bytes <= limits.max_file_bytes,
            "{}: {} has {} bytes, more than the limit max_file_bytes = {}", refusal, subject, bytes,
            limits.max_file_bytes);
  };
  const Contents contents = in_context(context, [&] { return contents_of(model, options); });
  in_context(refusal, [&] { rehearse_loading(contents, limits); });
  check_size(weights_member, contents.weights->size());
  const std::vector<ArchiveMember> members{{metadata_member, borrowed_bytes(metadata)},
                                           {extra_member, borrowed_bytes(contents.extra)},
                                           {config_member, borrowed_bytes(contents.config)},
                                           {weights_member, contents.weights}};
  if (is_trial && is_written_directly(path)) return check_writable(path);
  OutputFile file(path);
  check_size("it", write_archive(members, std::bind_front(&OutputFile::write_at, &file)));
  if (!is_trial) file.commit();
}

}  // namespace
}  // namespace detail

using namespace detail;

void check_save(const Model& model, const std::filesystem::path& path, const SaveOptions& options) {
  save_archive(model, path, options, true);
}

void Model::save(const std::filesystem::path& path) const { save(path, {}); }

void Model::save(const std::filesystem::path& path, const SaveOptions& options) const {
  save_archive(*this, path, options, false);
}

void Model::save_weights(const std::filesystem::path& path) const {
  if (!is_chief()) return;
  const SharedBytes bytes = in_context("cannot save " + path.string(), [&] {
    Hdf5Writer file;
    const Survey survey(*this, Survey::Order::of_model);
    write_weights(places_of(*this, survey.folders()), survey, file);
    return file.finish();
  });
  write_file(path, *bytes);
}

}  // namespace switchyard
