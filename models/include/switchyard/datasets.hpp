#pragma once

#include <filesystem>
#include <string>
#include <switchyard/array.hpp>
#include <switchyard/file_options.hpp>
#include <vector>

namespace switchyard {

/// Reads an IDX file, the format of MNIST and Fashion-MNIST, gzipped or not. Throws if the file is
/// damaged, cut short or too long.
Array read_idx(const std::filesystem::path& path, const DataLimits& limits = {});

/// Reads a NumPy `.npy` file, in C or Fortran order and either byte order. A dtype that an Array
/// lacks is widened: float16 to float32; int8, int16 and uint16 to int32; uint32 and uint64 to
/// int64. Strings become UTF-8 texts. Throws on any other dtype, and if the file is damaged, cut
/// short or too long.
Array read_npy(const std::filesystem::path& path, const DataLimits& limits = {});
/// Likewise, the array `name` of a file from `numpy.savez` or `numpy.savez_compressed`.
Array read_npz(const std::filesystem::path& path, const std::string& name,
               const DataLimits& limits = {});
/// The names of its arrays, in the file's order.
std::vector<std::string> list_npz(const std::filesystem::path& path, const DataLimits& limits = {});
/// If it fails or is killed, an earlier file at `path` stays whole.
void write_npy(const std::filesystem::path& path, const Array& array);

}  // namespace switchyard
