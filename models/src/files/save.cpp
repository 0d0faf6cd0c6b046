#include <switchyard/saving.hpp>

#include "distributed/cluster.hpp"
#include "files/archive.hpp"
#include "files/compile_config.hpp"
#include "files/constants.hpp"
#include "files/extra.hpp"
#include "files/format.hpp"
#include "files/json.hpp"
#include "files/reader.hpp"
#include "files/weights.hpp"
#include "files/writer.hpp"
#include "io/files.hpp"

namespace switchyard {
namespace detail {
namespace {

// Readers look at the major version to tell this layout from that of Keras 2.
constexpr const char* metadata = R"({"keras_version": "3.0.0"})";

struct Contents {
  std::string extra, config, weights;
  std::vector<Array> constants;  // Those in `weights`.
};

Contents contents_of(const Model& model) {
  LayerWriter writer(model);
  Config config = writer.write(model);
  const std::vector<Place> places = places_of(model, writer.survey().folders());

  Config extra = write_extra_state(impl_of(model), places);
  Hdf5Writer file;
  write_weights(places, file);
  std::vector<Array> constants = extract_constants(config);
  extra["constants"] = write_constants(constants, file);
  config["compile_config"] = write_compile_config(model, places, file, extra);
  return {to_json(extra), to_json(config), file.image(), std::move(constants)};
}

// Only the loader knows how many ops it makes, so it builds the model, without the weights.
void rehearse_loading(const Contents& contents, const LoadLimits& limits) {
  in_context(extra_member, [&] { parse_json(contents.extra, limits); });
  Config root = in_context(config_member, [&] { return parse_json(contents.config, limits); });
  insert_constants(root, contents.constants);
  const LoadOptions options{.limits = limits};
  LayerReader(options, {.weight_bytes = std::ssize(contents.weights),
                        .keeps_batch_size = true,
                        .is_rehearsal = true})
      .read_model(root);
}

std::string archive_of(const Model& model, const LoadLimits& limits) {
  constexpr const char* refusal = "load_model would refuse it";
  Contents contents = contents_of(model);
  in_context(refusal, [&] { rehearse_loading(contents, limits); });
  std::vector<ArchiveMember> members{{metadata_member, metadata}};
  members.push_back({extra_member, std::move(contents.extra)});
  members.push_back({config_member, std::move(contents.config)});
  members.push_back({weights_member, std::move(contents.weights)});
  std::string bytes = make_archive(members);
  require(std::ssize(bytes) <= limits.max_file_bytes,
          "{}: it has {} bytes, more than the limit max_file_bytes = {}", refusal, bytes.size(),
          limits.max_file_bytes);
  return bytes;
}

}  // namespace
}  // namespace detail

using namespace detail;

void save_model(const Model& model, const std::filesystem::path& path, const SaveOptions& options) {
  require(!has_hdf5_extension(path),
          "cannot save {}: models are written as .keras files; see also save_weights",
          path.string());
  if (!is_chief()) return;
  write_file(path, in_context("cannot save " + path.string(),
                              [&] { return archive_of(model, options.limits); }));
}

void Model::save(const std::filesystem::path& path) const { save_model(*this, path); }

void Model::save_weights(const std::filesystem::path& path) const {
  if (!is_chief()) return;
  write_file(path, in_context("cannot save " + path.string(), [&] {
               Hdf5Writer file;
               const Survey survey(*this, Survey::Order::of_model);
               write_weights(places_of(*this, survey.folders()), file);
               return file.image();
             }));
}

}  // namespace switchyard
