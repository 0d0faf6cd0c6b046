switchyard_library(models USES layers)
target_link_libraries(switchyard_models PRIVATE ZLIB::ZLIB switchyard_libcsv)

find_package(nlohmann_json REQUIRED)
target_link_libraries(switchyard_models PRIVATE switchyard_libhdf5 PkgConfig::switchyard_zip
  $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

# The optimizers' updates are Highway kernels, for the same SIMD targets as the framework's.
target_link_libraries(switchyard_models PRIVATE PkgConfig::switchyard_highway)
target_compile_definitions(switchyard_models PRIVATE
  $<TARGET_PROPERTY:switchyard_framework,COMPILE_DEFINITIONS>)
