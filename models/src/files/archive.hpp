#pragma once
// Zip archives in memory.

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/dims.hpp"

struct zip;

namespace switchyard::detail {

class Archive {
 public:
  static bool recognises(std::string_view bytes) { return bytes.starts_with("PK"); }
  // `bytes` must outlive the archive.
  explicit Archive(std::string_view bytes);

  // Nothing if there is no such member. Throws if its checksum is wrong, or if it is larger than
  // `limit`, which has the name `limit_name`.
  std::optional<std::string> read(const char* name, Index limit, std::string_view limit_name) const;

 private:
  std::shared_ptr<zip> archive_;
};

struct ArchiveMember {
  const char* name;
  std::string bytes;
};

// Uncompressed and with a fixed date, so that equal members give equal bytes.
std::string make_archive(const std::vector<ArchiveMember>& members);

}  // namespace switchyard::detail
