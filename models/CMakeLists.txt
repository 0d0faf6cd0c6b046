switchyard_library(models layers)
target_link_libraries(switchyard_models PRIVATE ZLIB::ZLIB)
