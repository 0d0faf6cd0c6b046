#pragma once
// Folders in a weights file follow positions. So that branches can be added, dropped and reordered,
// an attribute also says under which keys each layer or weight stands in its parent.

#include "files/hdf5.hpp"
#include "files/layout.hpp"

namespace switchyard::detail {

// After the weights of `places` have been written.
void write_branch_keys(const std::vector<Place>& places, const Survey& survey, Hdf5Writer& file);
// `places` as they stand in the file. What it has no branch for gets a path that it lacks.
std::vector<Place> follow_branch_keys(std::vector<Place> places, const Survey& survey,
                                      const Hdf5Reader& file);
// " (branch 3)" for a group of that branch, to follow its path in a message; otherwise empty.
std::string branch_note(const Hdf5Reader& file, const std::string& path);

}  // namespace switchyard::detail
