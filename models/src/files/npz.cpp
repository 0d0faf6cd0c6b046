// NumPy's zip archives of .npy files.
#include <switchyard/datasets.hpp>

#include "data/npy.hpp"
#include "data/reading.hpp"
#include "files/archive.hpp"

namespace switchyard {
namespace {

using namespace detail;

constexpr std::string_view npy_suffix = ".npy";

Archive npz_archive(const SharedBytes& file) {
  require(Archive::recognises(*file), "is not a .npz file");
  return Archive(file);
}

std::vector<std::string> array_names(const Archive& archive) {
  std::vector<std::string> names;
  for (const std::string& member : archive.member_names()) {
    if (member.ends_with(npy_suffix))
      names.push_back(member.substr(0, member.size() - npy_suffix.size()));
  }
  require(!names.empty(), "holds no arrays");
  return names;
}

}  // namespace

std::vector<std::string> list_npz(const std::filesystem::path& path, const DataLimits& limits) {
  const SharedBytes file = open_data(path, limits);
  return reading(path.string(), [&] { return array_names(npz_archive(file)); });
}

Array read_npz(const std::filesystem::path& path, const std::string& name,
               const DataLimits& limits) {
  const SharedBytes file = open_data(path, limits);
  return reading(path.string(), [&] {
    const Archive archive = npz_archive(file);
    (void)position_among("array", name, array_names(archive));
    const std::string member = name + std::string(npy_suffix);
    // An array that is not compressed has the file's own size to vouch for it.
    ByteLimit limit = unpacked_limit(limits);
    limit.bytes = std::max(limit.bytes, file->size());
    const SharedBytes bytes = archive.open(member.c_str(), limit.bytes, limit.name);
    require(bytes != nullptr, "{} cannot be found in it", member);
    return in_context(member, [&] { return decode_npy(*bytes, limits); });
  });
}

}  // namespace switchyard
