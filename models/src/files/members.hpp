#pragma once
// Models and weights that are kept in several parts.

#include <filesystem>
#include <functional>
#include <switchyard/file_options.hpp>

#include "files/hdf5.hpp"

namespace switchyard::detail {

// As Archive::open.
using OpenMember =
    std::function<SharedBytes(const char* name, Index limit, std::string_view limit_name)>;

OpenMember members_of_archive(const SharedBytes& bytes);
// Of an archive that was unzipped.
OpenMember members_of_folder(const std::filesystem::path& folder);

// The files that a `.weights.json` lists, as one. They must lie beside it.
Hdf5Reader open_shards(const std::filesystem::path& index, const Bytes& text,
                       const LoadLimits& limits);

}  // namespace switchyard::detail
