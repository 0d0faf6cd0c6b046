#include "feeding/feed.hpp"

namespace switchyard {

using namespace detail;

std::vector<const Array*> detail::match_feed(const Feed& feed,
                                             const std::vector<std::string>& names,
                                             std::string_view kind, bool allow_missing) {
  const std::vector<Feed::Entry>& entries = feed.entries();
  std::vector<const Array*> arrays(names.size());
  const bool is_named = !entries.empty() && !entries[0].name.empty();
  if (!is_named && entries.size() != names.size()) {
    fail("the model takes {} {} array(s) ({}), but was given {}", names.size(), kind, join(names),
         entries.size());
  }
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const Feed::Entry& entry = entries[i];
    require(entry.name.empty() != is_named, "name every {} array, or none", kind);
    const std::size_t place = is_named ? position_among(kind, entry.name, names) : i;
    require(std::exchange(arrays[place], &entry.values) == nullptr, "{} \"{}\" was given twice",
            kind, entry.name);
  }
  for (std::size_t i = 0; i < names.size(); ++i)
    require(allow_missing || arrays[i] != nullptr, "{} \"{}\" was not given", kind, names[i]);
  return arrays;
}

const Array& Outputs::operator[](std::size_t index) const {
  require(index < size(), "the model has {} outputs, so there is no output {}", size(), index);
  return arrays_[index];
}

const Array& Outputs::operator[](std::string_view name) const {
  return arrays_[position_among("output", name, names_)];
}

const Array& Outputs::only() const {
  require(size() == 1, "the model has {} outputs; pick one with [index]", size());
  return arrays_[0];
}

}  // namespace switchyard
