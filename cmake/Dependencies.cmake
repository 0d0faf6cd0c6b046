# Also run by the installed package, where a static library needs its private dependencies too.
# So it stops nothing: it lists what it did not find in switchyard_missing. The caller sets
# switchyard_quiet to QUIET or to nothing, and switchyard_wants_onnx.
set(switchyard_missing "")

foreach(switchyard_package xtensor Threads fmt TBB ZLIB PkgConfig)
  find_package(${switchyard_package} ${switchyard_quiet})
  if(NOT ${switchyard_package}_FOUND)
    list(APPEND switchyard_missing ${switchyard_package})
  endif()
endforeach()

macro(switchyard_find_module name module)
  if(PkgConfig_FOUND)
    pkg_check_modules(switchyard_${name} ${switchyard_quiet} IMPORTED_TARGET GLOBAL ${module})
  endif()
  if(NOT TARGET PkgConfig::switchyard_${name})
    list(APPEND switchyard_missing ${module})
  endif()
endmacro()
switchyard_find_module(openblas openblas)
switchyard_find_module(highway libhwy)
switchyard_find_module(hdf5 hdf5)
switchyard_find_module(zip libzip)

# Debian's shared HDF5 loads thirty network libraries, which slows every start by a third. So
# programs, though not shared libraries, link its static one. Turn this off if yours uses HDF5 too.
option(SWITCHYARD_STATIC_HDF5 "Link Debian's static HDF5 into programs" ON)
if(TARGET PkgConfig::switchyard_hdf5 AND NOT TARGET switchyard_libhdf5)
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
  find_path(SWITCHYARD_CSV_INCLUDE_DIR csv.h)
  find_library(SWITCHYARD_CSV_LIBRARY csv)
  if(SWITCHYARD_CSV_INCLUDE_DIR AND SWITCHYARD_CSV_LIBRARY)
    add_library(switchyard_libcsv UNKNOWN IMPORTED GLOBAL)
    set_target_properties(switchyard_libcsv PROPERTIES IMPORTED_LOCATION ${SWITCHYARD_CSV_LIBRARY}
      INTERFACE_INCLUDE_DIRECTORIES ${SWITCHYARD_CSV_INCLUDE_DIR})
  else()
    list(APPEND switchyard_missing libcsv)
  endif()
endif()

# Only ONNX's protobuf classes. Its own CMake package would claim target names such as "onnx" in
# the caller's project.
if(switchyard_wants_onnx AND NOT TARGET switchyard_libonnx)
  find_path(SWITCHYARD_ONNX_INCLUDE_DIR onnx/onnx_pb.h)
  find_library(SWITCHYARD_ONNX_LIBRARY onnx_proto)
  if(PkgConfig_FOUND)
    pkg_check_modules(switchyard_protobuf ${switchyard_quiet} IMPORTED_TARGET GLOBAL protobuf)
  endif()
  if(SWITCHYARD_ONNX_INCLUDE_DIR AND SWITCHYARD_ONNX_LIBRARY AND TARGET PkgConfig::switchyard_protobuf)
    add_library(switchyard_libonnx UNKNOWN IMPORTED GLOBAL)
    set_target_properties(switchyard_libonnx PROPERTIES
      IMPORTED_LOCATION ${SWITCHYARD_ONNX_LIBRARY}
      INTERFACE_INCLUDE_DIRECTORIES ${SWITCHYARD_ONNX_INCLUDE_DIR}
      INTERFACE_COMPILE_DEFINITIONS "ONNX_NAMESPACE=onnx;ONNX_ML=1"
      INTERFACE_LINK_LIBRARIES PkgConfig::switchyard_protobuf)
  endif()
endif()
