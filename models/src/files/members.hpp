#pragma once
// Models and weights that are kept in several parts.

#include <filesystem>
#include <functional>
#include <switchyard/file_options.hpp>

#include "config/config.hpp"
#include "files/hdf5.hpp"

namespace switchyard::detail {

bool is_folder(const std::filesystem::path& path);
// Throws unless the bytes start as an archive or an HDF5 file does.
void check_kind(const Bytes& bytes);

// As Archive::open.
using OpenMember =
    std::function<SharedBytes(const char* name, Index limit, std::string_view limit_name)>;

OpenMember members_of_archive(const SharedBytes& bytes);
// Of an archive that was unzipped.
OpenMember members_of_folder(const std::filesystem::path& folder);

// Null if there is no such member.
Config json_member(const OpenMember& open, const char* name, const LoadLimits& limits);
// Null unless the file is ours. Throws if its format is a newer one.
Config read_extra(const OpenMember& open, const LoadLimits& limits);
SharedBytes open_weights_member(const OpenMember& open, const LoadLimits& limits);

// The files that a `.weights.json` lists, as one. They must lie beside it.
Hdf5Reader open_shards(const std::filesystem::path& index, const Bytes& text,
                       const LoadLimits& limits);

}  // namespace switchyard::detail
