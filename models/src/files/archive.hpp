#pragma once
// Zip archives, read and written a part at a time.

#include <functional>
#include <vector>

#include "io/bytes.hpp"

namespace switchyard::detail {

struct OpenArchive;

class Archive {
 public:
  static bool recognises(const Bytes& bytes) { return bytes.starts_with("PK"); }
  explicit Archive(const SharedBytes& bytes);

  std::vector<std::string> member_names() const;
  // Null if there is no such member. Throws if its checksum is wrong, or if it is larger than
  // `limit`, which has the name `limit_name`. The result may outlive the archive.
  SharedBytes open(const char* name, Index limit, std::string_view limit_name) const;

 private:
  std::shared_ptr<OpenArchive> archive_;
};

struct ArchiveMember {
  const char* name;
  SharedBytes bytes;
};

using WriteAt = std::function<void(Index offset, std::string_view bytes)>;

// Uncompressed and with a fixed date, so that equal members give equal bytes. Gives their count.
Index write_archive(const std::vector<ArchiveMember>& members, const WriteAt& write);

}  // namespace switchyard::detail
