#include "io/patchwork.hpp"

#include <algorithm>

#include "core/elements.hpp"

namespace switchyard::detail {
namespace {

std::string_view view_of(const std::string& page) { return page; }

std::string_view view_of(const Array& values) {
  return {static_cast<const char*>(values.data()), values.size() * size_of(values.dtype())};
}

// Copies the bytes that two stretches of the file share.
void copy_overlap(Index source_offset, std::string_view source, Index target_offset,
                  std::span<char> target) {
  const Index first = std::max(source_offset, target_offset);
  const Index end =
      std::min(source_offset + std::ssize(source), target_offset + std::ssize(target));
  if (first < end)
    source.copy(target.data() + (first - target_offset), end - first, first - source_offset);
}

template <class Patch>
void lay_over(const std::map<Index, Patch>& patches, Index offset, std::span<char> target) {
  auto patch = patches.upper_bound(offset);
  if (patch != patches.begin()) --patch;
  for (; patch != patches.end() && patch->first < offset + std::ssize(target); ++patch)
    copy_overlap(patch->first, view_of(patch->second), offset, target);
}

}  // namespace

void Patchwork::read(Index offset, std::span<char> target) const {
  zero_bytes(target.data(), std::ssize(target));
  lay_over(pages_, offset, target);
  lay_over(arrays_, offset, target);
}

void Patchwork::write(Index offset, std::string_view bytes) {
  const Index end = offset + std::ssize(bytes);
  for (Index page = offset - offset % page_bytes; page < end; page += page_bytes)
    copy_overlap(offset, bytes, page, pages_.try_emplace(page, page_bytes, '\0').first->second);
  size_ = std::max(size_, end);
}

void Patchwork::place(Index offset, Array values) {
  size_ = std::max(size_, offset + std::ssize(view_of(values)));
  arrays_[offset] = std::move(values);
}

}  // namespace switchyard::detail
