#pragma once

#include <functional>
#include <switchyard/array.hpp>
#include <switchyard/file_options.hpp>

namespace switchyard::cli {

// Asked only if need be, since a Sequential may not have its inputs yet.
using NamesWanted = std::function<std::vector<std::string>()>;

// Each of `sources` is a .npy file, FILE.npz:ARRAY, or a .npz file. That gives its only array, or
// those that are named like the model's inputs or outputs, `wanted`.
std::vector<Array> read_arrays(const std::vector<std::string>& sources, const NamesWanted& wanted,
                               const DataLimits& limits);
// Without the name of an array.
std::string file_of(const std::string& source);

}  // namespace switchyard::cli
