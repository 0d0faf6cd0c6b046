# Also run by the installed package, where a static library needs its private dependencies too.
find_package(xtensor REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(TBB REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(switchyard_openblas REQUIRED IMPORTED_TARGET GLOBAL openblas)
pkg_check_modules(switchyard_highway REQUIRED IMPORTED_TARGET GLOBAL libhwy)
pkg_check_modules(switchyard_hdf5 REQUIRED IMPORTED_TARGET GLOBAL hdf5)
pkg_check_modules(switchyard_zip REQUIRED IMPORTED_TARGET GLOBAL libzip)

# libcsv has neither a CMake package nor a pkg-config file.
if(NOT TARGET switchyard_libcsv)
  find_path(SWITCHYARD_CSV_INCLUDE_DIR csv.h REQUIRED)
  find_library(SWITCHYARD_CSV_LIBRARY csv REQUIRED)
  add_library(switchyard_libcsv UNKNOWN IMPORTED GLOBAL)
  set_target_properties(switchyard_libcsv PROPERTIES IMPORTED_LOCATION ${SWITCHYARD_CSV_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${SWITCHYARD_CSV_INCLUDE_DIR})
endif()
