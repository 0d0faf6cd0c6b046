switchyard_library(models USES layers WITHOUT onnx)
target_link_libraries(switchyard_models PRIVATE ZLIB::ZLIB switchyard_libcsv)

find_package(nlohmann_json REQUIRED)
target_link_libraries(switchyard_models PRIVATE switchyard_libhdf5 PkgConfig::switchyard_zip
  $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

# The optimizers' updates are Highway kernels, for the same SIMD targets as the framework's.
target_link_libraries(switchyard_models PRIVATE PkgConfig::switchyard_highway)
target_compile_definitions(switchyard_models PRIVATE
  $<TARGET_PROPERTY:switchyard_simd,INTERFACE_COMPILE_DEFINITIONS>)

# The optional writer of ONNX files, which becomes a part of this library.
if(switchyard_has_onnx)
  file(GLOB sources CONFIGURE_DEPENDS src/onnx/*.cpp)
  add_library(switchyard_onnx OBJECT ${sources})
  set_target_properties(switchyard_onnx PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_features(switchyard_onnx PRIVATE cxx_std_20)
  target_include_directories(switchyard_onnx PRIVATE include)
  target_link_libraries(switchyard_onnx PRIVATE switchyard_layers switchyard_models_private
    switchyard_libonnx)
  target_compile_definitions(switchyard_onnx PRIVATE SWITCHYARD_VERSION="${PROJECT_VERSION}")
  # Its time goes into copying weights, so optimising more would only lengthen the build.
  target_compile_options(switchyard_onnx PRIVATE -Og)
  switchyard_options(switchyard_onnx)
  switchyard_batches(switchyard_onnx ${sources})

  target_sources(switchyard_models PRIVATE $<TARGET_OBJECTS:switchyard_onnx>)
  target_link_libraries(switchyard_models PRIVATE switchyard_libonnx)
  set_source_files_properties(src/export/export.cpp PROPERTIES
    COMPILE_DEFINITIONS SWITCHYARD_HAS_ONNX)
endif()
