#pragma once

#include <filesystem>
#include <switchyard/array.hpp>

namespace switchyard {

/// Reads an IDX file, the format of MNIST and Fashion-MNIST, gzipped or not. Throws if the file is
/// damaged, cut short or too long.
Array read_idx(const std::filesystem::path& path);

/// Reads a NumPy `.npy` file, in C or Fortran order and either byte order. A dtype that an Array
/// lacks is widened: float16 to float32; int8, int16 and uint16 to int32; uint32 and uint64 to
/// int64. Strings become UTF-8 texts. Throws on any other dtype, and if the file is damaged, cut
/// short or too long.
Array read_npy(const std::filesystem::path& path);
/// If it fails or is killed, an earlier file at `path` stays whole.
void write_npy(const std::filesystem::path& path, const Array& array);

}  // namespace switchyard
