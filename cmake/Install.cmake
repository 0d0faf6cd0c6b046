include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/switchyard)
install(TARGETS switchyard EXPORT switchyard)
install(EXPORT switchyard NAMESPACE switchyard:: FILE switchyardTargets.cmake
  DESTINATION ${package_dir})
write_basic_package_version_file(switchyardConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/switchyardConfig.cmake cmake/Dependencies.cmake
  ${PROJECT_BINARY_DIR}/switchyardConfigVersion.cmake DESTINATION ${package_dir})
install(FILES LICENSE TYPE DOC)
