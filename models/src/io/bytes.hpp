#pragma once
// Bytes that are read a part at a time, wherever they are kept.

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "core/dims.hpp"

namespace switchyard::detail {

// A part that stays in the cache, and that is long enough to be worth a system call.
inline constexpr Index part_bytes = Index{1} << 18;

// For one thread at a time.
class Bytes {
 public:
  Bytes() = default;
  Bytes(const Bytes&) = delete;
  Bytes& operator=(const Bytes&) = delete;
  virtual ~Bytes() = default;

  virtual Index size() const = 0;
  // Fills `target`, which must not reach past the end.
  virtual void read(Index offset, std::span<char> target) const = 0;

  // Shorter than `count` where the end comes first.
  std::string part(Index offset, Index count) const;
  bool starts_with(std::string_view prefix) const { return part(0, std::ssize(prefix)) == prefix; }
};

using SharedBytes = std::shared_ptr<const Bytes>;

SharedBytes owned_bytes(std::string bytes);
// `bytes` must outlive the result.
SharedBytes borrowed_bytes(std::string_view bytes);

struct ByteLimit {
  // Throws if `subject` has more.
  void check(std::string_view subject, Index count) const;

  Index bytes;
  std::string_view name;
};

// All that `fill` gives, which is how many bytes it has put into its argument, and at the end 0.
// Throws as soon as they pass the limit.
SharedBytes gathered_bytes(const std::function<Index(std::span<char>)>& fill,
                           std::string_view subject, const ByteLimit& limit);

}  // namespace switchyard::detail
