#pragma once
// A file driver through which HDF5 reaches our bytes, and nothing else.

#include <hdf5.h>

#include "io/patchwork.hpp"

namespace switchyard::detail {

// The argument of H5Pset_driver. Both must outlive the file.
struct Hdf5Storage {
  const Bytes* bytes = nullptr;
  Patchwork* writable = nullptr;  // For a new file: the same as `bytes`.
};

// Negative if it fails. The caller releases it, after closing its files.
hid_t register_hdf5_driver();

}  // namespace switchyard::detail
