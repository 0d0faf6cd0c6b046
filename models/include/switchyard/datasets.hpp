#pragma once

#include <filesystem>
#include <switchyard/array.hpp>

namespace switchyard {

/// Reads an IDX file, the format of MNIST and Fashion-MNIST, gzipped or not. Throws if the file is
/// damaged, cut short or too long.
Array read_idx(const std::filesystem::path& path);

}  // namespace switchyard
