include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/switchyard)
install(EXPORT switchyardRuntime NAMESPACE switchyard:: FILE switchyardRuntimeTargets.cmake
  DESTINATION ${package_dir})
# A project that asks for a release must still configure with every later one. Only binaries are
# tied to a release, by the SOVERSION, since structs of options grow.
write_basic_package_version_file(switchyardConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
# Not at the top of the build folder, where find_package would take it for an installed one.
configure_file(cmake/switchyardConfig.cmake.in package/switchyardConfig.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/switchyardConfig.cmake
  ${PROJECT_BINARY_DIR}/switchyardConfigVersion.cmake DESTINATION ${package_dir})
install(FILES LICENSE TYPE DOC)

# pkg-config. Paths are relative to the file, so that the prefix can move.
file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH libdir_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH includedir_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/switchyard-runtime.pc.in package/switchyard-runtime.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/switchyard-runtime.pc
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
if(SWITCHYARD_RUNTIME_ONLY)
  return()
endif()

install(TARGETS switchyard EXPORT switchyard)
install(EXPORT switchyard NAMESPACE switchyard:: FILE switchyardTargets.cmake
  DESTINATION ${package_dir})
install(FILES cmake/Dependencies.cmake DESTINATION ${package_dir})

# Static libraries are the only ones installed if they are built, so what they need is listed for
# all, and not as private.
block()
  set(required_modules xtensor)
  set(other_libraries "")
  if(NOT BUILD_SHARED_LIBS)
    string(APPEND required_modules " fmt tbb zlib openblas libhwy hdf5 libzip")
    string(APPEND other_libraries " ${SWITCHYARD_CSV_LIBRARY} -pthread")
    if(switchyard_has_onnx)
      string(APPEND required_modules " protobuf")
      string(APPEND other_libraries " ${SWITCHYARD_ONNX_LIBRARY}")
    endif()
  endif()
  configure_file(cmake/switchyard.pc.in package/switchyard.pc @ONLY)
endblock()
install(FILES ${PROJECT_BINARY_DIR}/package/switchyard.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The switchyard authors")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  # What find_package(switchyard) looks for; see Dependencies.cmake.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libxtensor-dev, libfmt-dev, libtbb-dev, zlib1g-dev, \
libopenblas-pthread-dev, libhwy-dev, libhdf5-dev, libzip-dev, libcsv-dev, pkg-config")
  if(switchyard_has_onnx)
    string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libonnx-dev, libprotobuf-dev")
  endif()
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libopenmpi-dev, graphviz")
  include(CPack)
endif()
