include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/switchyard)
install(TARGETS switchyard EXPORT switchyard)
install(EXPORT switchyard NAMESPACE switchyard:: FILE switchyardTargets.cmake
  DESTINATION ${package_dir})
write_basic_package_version_file(switchyardConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/switchyardConfig.cmake cmake/Dependencies.cmake
  ${PROJECT_BINARY_DIR}/switchyardConfigVersion.cmake DESTINATION ${package_dir})
install(FILES LICENSE TYPE DOC)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The switchyard authors")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  # What find_package(switchyard) looks for; see Dependencies.cmake.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libxtensor-dev, libfmt-dev, libtbb-dev, zlib1g-dev, \
libopenblas-pthread-dev, libhwy-dev, libhdf5-dev, libzip-dev, libcsv-dev, pkg-config")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libopenmpi-dev, graphviz")
  include(CPack)
endif()
