# An application of its own: copy this folder, and point CMAKE_PREFIX_PATH at an installed switchyard.
cmake_minimum_required(VERSION 3.25)
project(serving LANGUAGES CXX)

if(NOT TARGET switchyard::switchyard)
  find_package(switchyard REQUIRED)
endif()
find_package(Threads REQUIRED)

add_executable(train_routed train.cpp)
target_link_libraries(train_routed PRIVATE switchyard::switchyard)

add_executable(serve_routed serve.cpp)
target_link_libraries(serve_routed PRIVATE switchyard::switchyard Threads::Threads)

enable_testing()
add_test(NAME example.serving.train COMMAND train_routed routed.keras routed.safetensors)
add_test(NAME example.serving.serve COMMAND serve_routed routed.keras)
set_tests_properties(example.serving.train PROPERTIES FIXTURES_SETUP routed_model)
set_tests_properties(example.serving.serve PROPERTIES FIXTURES_REQUIRED routed_model)
