#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace switchyard {

/// While one exists, the process times every op that it runs. Throws if another exists.
class Profile {
 public:
  struct Entry {
    std::string layer;
    std::string op;
    std::int64_t calls = 0;
    double seconds = 0;
  };

  Profile();
  ~Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;

  /// Slowest first. Ops in branches that run side by side each count in full.
  std::vector<Entry> entries() const;
};

/// Writes the entries as a table.
std::ostream& operator<<(std::ostream& out, const Profile& profile);

}  // namespace switchyard
