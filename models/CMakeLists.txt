switchyard_library(models USES layers)
target_link_libraries(switchyard_models PRIVATE ZLIB::ZLIB switchyard_libcsv)

find_package(nlohmann_json REQUIRED)
target_link_libraries(switchyard_models PRIVATE switchyard_libhdf5 PkgConfig::switchyard_zip
  $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
