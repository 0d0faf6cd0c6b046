#include "runtime/profile.hpp"

#include <map>
#include <mutex>
#include <ostream>
#include <switchyard/profile.hpp>

#include "core/escaped.hpp"

namespace switchyard {
namespace {

std::mutex table_mutex;

// Never destroyed, so that a Profile can be a static object.
std::map<std::pair<std::string, std::string>, Profile::Entry>& table() {
  static auto& entries = *new std::map<std::pair<std::string, std::string>, Profile::Entry>;
  return entries;
}

}  // namespace

std::atomic<bool> detail::is_profiling{false};

void detail::StepTimer::record() const {
  const std::chrono::duration<double> elapsed = Clock::now() - start_;
  const std::scoped_lock lock(table_mutex);
  Profile::Entry& entry = table()[{layer_ != nullptr ? *layer_ : "", std::string(op_)}];
  ++entry.calls;
  entry.seconds += elapsed.count();
}

Profile::Profile() {
  const std::scoped_lock lock(table_mutex);
  detail::require(!detail::is_profiling.exchange(true), "only one Profile can exist at a time");
  table().clear();
}

Profile::~Profile() { detail::is_profiling = false; }

std::vector<Profile::Entry> Profile::entries() const {
  const std::scoped_lock lock(table_mutex);
  std::vector<Entry> list;
  for (const auto& [key, entry] : table())
    list.push_back({key.first, key.second, entry.calls, entry.seconds});
  std::ranges::stable_sort(list, std::greater(), &Entry::seconds);
  return list;
}

std::ostream& operator<<(std::ostream& out, const Profile& profile) {
  const std::vector<Profile::Entry> entries = profile.entries();
  double total = 0;
  for (const auto& entry : entries) total += entry.seconds;
  out << fmt::format("{:<28} {:<28} {:>9} {:>11} {:>6}\n", "layer", "op", "calls", "us/call",
                     "share");
  for (const auto& entry : entries) {
    out << fmt::format("{:<28} {:<28} {:>9} {:>11.2f} {:>5.1f}%\n",
                       detail::escaped_controls(entry.layer), entry.op, entry.calls,
                       1e6 * entry.seconds / static_cast<double>(entry.calls),
                       100 * entry.seconds / total);
  }
  return out;
}

}  // namespace switchyard
