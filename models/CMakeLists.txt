switchyard_library(models USES layers)
target_link_libraries(switchyard_models PRIVATE ZLIB::ZLIB)
