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

# Debian's shared HDF5 loads thirty network libraries, which slows every start by a third. So
# programs, though not shared libraries, link its static one. Turn this off if yours uses HDF5 too.
option(SWITCHYARD_STATIC_HDF5 "Link Debian's static HDF5 into programs" ON)
if(NOT TARGET switchyard_libhdf5)
  add_library(switchyard_libhdf5 INTERFACE IMPORTED GLOBAL)
  set(switchyard_link PkgConfig::switchyard_hdf5)
  set(switchyard_archive "${switchyard_hdf5_LIBRARY_DIRS}/libhdf5.a")
  if(SWITCHYARD_STATIC_HDF5 AND switchyard_archive MATCHES "/hdf5/serial/" AND EXISTS "${switchyard_archive}")
    set(switchyard_is_program "$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>")
    set(switchyard_link "$<$<NOT:${switchyard_is_program}>:${switchyard_link}>")
    foreach(switchyard_part ${switchyard_archive} sz z ${CMAKE_DL_LIBS})
      list(APPEND switchyard_link "$<${switchyard_is_program}:${switchyard_part}>")
    endforeach()
  endif()
  target_link_libraries(switchyard_libhdf5 INTERFACE ${switchyard_link})
  target_include_directories(switchyard_libhdf5 INTERFACE ${switchyard_hdf5_INCLUDE_DIRS})
endif()

# libcsv has neither a CMake package nor a pkg-config file.
if(NOT TARGET switchyard_libcsv)
  find_path(SWITCHYARD_CSV_INCLUDE_DIR csv.h REQUIRED)
  find_library(SWITCHYARD_CSV_LIBRARY csv REQUIRED)
  add_library(switchyard_libcsv UNKNOWN IMPORTED GLOBAL)
  set_target_properties(switchyard_libcsv PROPERTIES IMPORTED_LOCATION ${SWITCHYARD_CSV_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${SWITCHYARD_CSV_INCLUDE_DIR})
endif()
