// Model::load_weights: the weights of any kind of file, into a model that exists.

#include "files/branch_keys.hpp"
#include "files/members.hpp"
#include "files/named_weights.hpp"
#include "files/weights.hpp"
#include "graph/leaves.hpp"
#include "io/files.hpp"

namespace switchyard {
namespace detail {
namespace {

// `bytes` is null for a folder.
std::pair<Hdf5Reader, Survey::Order> open_weights(const std::filesystem::path& path,
                                                  const SharedBytes& bytes,
                                                  const LoadLimits& limits) {
  if (bytes != nullptr && extension_of(path) == ".json")
    return {open_shards(path, *bytes, limits), Survey::Order::of_model};
  if (bytes != nullptr) check_kind(*bytes);
  if (bytes != nullptr && Hdf5Reader::recognises(*bytes))
    return {Hdf5Reader(bytes), Survey::Order::of_model};
  const OpenMember open = bytes != nullptr ? members_of_archive(bytes) : members_of_folder(path);
  const bool is_ours = !read_extra(open, limits).is_null();
  return {Hdf5Reader(open_weights_member(open, limits)),
          is_ours ? Survey::Order::of_saved_graph : Survey::Order::of_model};
}

void load_weights_into(const Model& model, Hdf5Reader& file, Survey::Order order,
                       Mismatches& mismatches) {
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

void Model::load_weights(const std::filesystem::path& path) const { load_weights(path, {}); }

std::vector<SkippedWeight> Model::load_weights(const std::filesystem::path& path,
                                               const LoadWeightsOptions& options) const {
  const SharedBytes bytes =
      is_folder(path) ? nullptr
                      : open_file(path, {options.limits.max_file_bytes, "max_file_bytes"});
  Mismatches mismatches{.skips = options.skip_mismatch};
  in_context("cannot load weights from " + path.string(), [&] {
    auto [file, order] = open_weights(path, bytes, options.limits);
    load_weights_into(*this, file, order, mismatches);
  });
  return std::move(mismatches.skipped);
}

}  // namespace switchyard
