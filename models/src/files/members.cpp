#include "files/members.hpp"

#include <set>

#include "files/archive.hpp"
#include "files/json.hpp"
#include "files/values.hpp"
#include "io/files.hpp"

namespace switchyard::detail {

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
