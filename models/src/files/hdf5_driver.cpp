#include "files/hdf5_driver.hpp"

#include <algorithm>
#include <limits>
#include <new>

#include "core/elements.hpp"

namespace switchyard::detail {
namespace {

struct DrivenFile : H5FD_t {
  Hdf5Storage storage;
  haddr_t end_of_addresses = 0;
};

DrivenFile& driven(H5FD_t* file) { return *static_cast<DrivenFile*>(file); }
const DrivenFile& driven(const H5FD_t* file) { return *static_cast<const DrivenFile*>(file); }

// An exception cannot pass through the library, so its message goes on the library's stack.
template <class Action>
herr_t status_of(const Action& action) {
  try {
    action();
    return 0;
  } catch (const std::exception& error) {
    H5Epush2(H5E_DEFAULT, "", "", 0, H5E_ERR_CLS, H5E_VFL, H5E_READERROR, "%s", error.what());
    return -1;
  }
}

H5FD_t* open_driven(const char* /*name*/, unsigned /*flags*/, hid_t access, haddr_t /*limit*/) {
  const auto* storage = static_cast<const Hdf5Storage*>(H5Pget_driver_info(access));
  return new (std::nothrow) DrivenFile{{}, *storage};
}

// As in a file on disk, what lies past the end is zero.
herr_t read_driven(H5FD_t* file, H5FD_mem_t /*kind*/, hid_t /*transfer*/, haddr_t address,
                   std::size_t size, void* buffer) {
  const Bytes& bytes = *driven(file).storage.bytes;
  const auto end = static_cast<haddr_t>(bytes.size());
  const std::size_t count = address < end ? std::min<haddr_t>(size, end - address) : 0;
  auto* target = static_cast<char*>(buffer);
  zero_bytes(target + count, static_cast<Index>(size - count));
  if (count == 0) return 0;
  return status_of([&] { bytes.read(static_cast<Index>(address), {target, count}); });
}

herr_t write_driven(H5FD_t* file, H5FD_mem_t /*kind*/, hid_t /*transfer*/, haddr_t address,
                    std::size_t size, const void* buffer) {
  Patchwork* target = driven(file).storage.writable;
  if (target == nullptr) return -1;
  return status_of([&] {
    target->write(static_cast<Index>(address), {static_cast<const char*>(buffer), size});
  });
}

herr_t truncate_driven(H5FD_t* file, hid_t /*transfer*/, hbool_t /*closing*/) {
  if (Patchwork* target = driven(file).storage.writable)
    target->resize(static_cast<Index>(driven(file).end_of_addresses));
  return 0;
}

}  // namespace

hid_t register_hdf5_driver() {
  H5FD_class_t driver{};
#ifdef H5FD_CLASS_VERSION  // From HDF5 1.14 on.
  driver.version = H5FD_CLASS_VERSION;
  driver.value = H5_VFD_RESERVED;
#endif
  driver.name = "switchyard";
  driver.maxaddr = std::numeric_limits<Index>::max();
  driver.fc_degree = H5F_CLOSE_STRONG;
  driver.fapl_size = sizeof(Hdf5Storage);
  driver.open = open_driven;
  driver.close = [](H5FD_t* file) {
    delete &driven(file);
    return 0;
  };
  driver.query = [](const H5FD_t*, unsigned long* features) {
    *features = H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_AGGREGATE_SMALLDATA;
    return 0;
  };
  driver.get_eoa = [](const H5FD_t* file, H5FD_mem_t) { return driven(file).end_of_addresses; };
  driver.set_eoa = [](H5FD_t* file, H5FD_mem_t, haddr_t end) {
    driven(file).end_of_addresses = end;
    return 0;
  };
  driver.get_eof = [](const H5FD_t* file, H5FD_mem_t) {
    return static_cast<haddr_t>(driven(file).storage.bytes->size());
  };
  driver.read = read_driven;
  driver.write = write_driven;
  driver.truncate = truncate_driven;
  const std::array<H5FD_mem_t, H5FD_MEM_NTYPES> free_lists = H5FD_FLMAP_DICHOTOMY;
  std::ranges::copy(free_lists, std::begin(driver.fl_map));
  return H5FDregister(&driver);
}

}  // namespace switchyard::detail
