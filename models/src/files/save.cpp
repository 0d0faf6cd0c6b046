#include <bit>

#include "distributed/cluster.hpp"
#include "files/archive.hpp"
#include "files/compile_config.hpp"
#include "files/extra.hpp"
#include "files/format.hpp"
#include "files/json.hpp"
#include "files/weights.hpp"
#include "files/writer.hpp"
#include "io/files.hpp"

namespace switchyard {
namespace detail {
namespace {

// Readers look at the major version to tell this layout from that of Keras 2.
constexpr const char* metadata = R"({"keras_version": "3.0.0"})";

std::vector<ArchiveMember> members_of(const Model& model) {
  LayerWriter writer(model);
  Config config = writer.write(model);
  const std::vector<Place> places = places_of(model, writer.survey().folders());

  Config extra = write_extra_state(impl_of(model), places);
  Hdf5Writer file;
  write_weights(places, file);
  config["compile_config"] = write_compile_config(model, places, file, extra);
  std::vector<ArchiveMember> members{{metadata_member, metadata}, {extra_member, to_json(extra)}};
  members.push_back({config_member, to_json(config)});
  members.push_back({weights_member, file.image()});
  return members;
}

}  // namespace
}  // namespace detail

using namespace detail;

void Model::save(const std::filesystem::path& path) const {
  require(!has_hdf5_extension(path),
          "cannot save {}: models are written as .keras files; see also save_weights",
          path.string());
  if (!is_chief()) return;
  write_file(path, in_context("cannot save " + path.string(),
                              [&] { return make_archive(members_of(*this)); }));
}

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
