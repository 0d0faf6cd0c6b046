#include "files/members.hpp"

#include <set>

#include "files/archive.hpp"
#include "files/format.hpp"
#include "files/json.hpp"
#include "files/values.hpp"
#include "io/files.hpp"

namespace switchyard::detail {

bool is_folder(const std::filesystem::path& path) {
  std::error_code missing;
  return std::filesystem::is_directory(path, missing);
}

void check_kind(const Bytes& bytes) {
  require(bytes.size() > 0, "it is empty");
  require(Archive::recognises(bytes) || Hdf5Reader::recognises(bytes),
          "it is neither a .keras archive nor an HDF5 file{}",
          bytes.starts_with("{") ? "; for JSON, see model_from_json" : "");
}

OpenMember members_of_archive(const SharedBytes& bytes) {
  return std::bind_front(&Archive::open, Archive(bytes));
}

OpenMember members_of_folder(const std::filesystem::path& folder) {
  return [folder](const char* name, Index limit, std::string_view limit_name) -> SharedBytes {
    std::error_code unreadable;
    if (!std::filesystem::is_regular_file(folder / name, unreadable)) return nullptr;
    SharedBytes bytes = open_file(folder / name);
    ByteLimit{limit, limit_name}.check(name, bytes->size());
    return bytes;
  };
}

Config json_member(const OpenMember& open, const char* name, const LoadLimits& limits) {
  const SharedBytes text = open(name, limits.max_config_bytes, "max_config_bytes");
  if (text == nullptr) return {};
  return in_context(name, [&] { return parse_json(text->part(0, text->size()), limits); });
}

Config read_extra(const OpenMember& open, const LoadLimits& limits) {
  Config extra = json_member(open, extra_member, limits);
  if (extra.is_null()) return extra;
  const Index version =
      in_context(extra_member, [&] { return extra.at("format_version").integer(); });
  require(version <= format_version,
          "it has format version {}, from a newer switchyard; this one reads up to version {}",
          version, format_version);
  return extra;
}

SharedBytes open_weights_member(const OpenMember& open, const LoadLimits& limits) {
  SharedBytes bytes = open(weights_member, limits.max_file_bytes, "max_file_bytes");
  require(bytes != nullptr, "the archive has no {}", weights_member);
  return bytes;
}

Hdf5Reader open_shards(const std::filesystem::path& index, const Bytes& text,
                       const LoadLimits& limits) {
  const Config root = parse_json(text.part(0, limits.max_config_bytes + 1), limits);
  std::set<std::string> names;
  if (root.get("weight_map").is_dict()) {
    for (const auto& [group, files] : root.at("weight_map").dict()) {
      for (const std::string& name : read_as<std::vector<std::string>>(files)) names.insert(name);
    }
  }
  require(!names.empty(), "it lists no files of weights");
  std::vector<SharedBytes> shards;
  for (const std::string& name : names) {
    require(name.ends_with(".weights.h5") &&
                name.find_first_of(std::string("/\\\0", 3)) == std::string::npos,
            "it lists {}, which is not a .weights.h5 file beside it", Config(name));
    shards.push_back(open_file(index.parent_path() / name));
  }
  Hdf5Reader file(shards[0]);
  for (std::size_t i = 1; i < shards.size(); ++i) file.add_shard(shards[i]);
  return file;
}

}  // namespace switchyard::detail
