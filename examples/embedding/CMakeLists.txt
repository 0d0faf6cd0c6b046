# An application in C: copy this folder, and point CMAKE_PREFIX_PATH at an installed switchyard.
cmake_minimum_required(VERSION 3.25)
project(embedding LANGUAGES C)

if(NOT TARGET switchyard::runtime)
  find_package(switchyard REQUIRED COMPONENTS runtime)
endif()

add_executable(sensors sensors.c)
target_link_libraries(sensors PRIVATE switchyard::runtime)

if(TARGET switchyard::runtime_static)
  add_executable(sensors_static sensors.c)
  target_link_libraries(sensors_static PRIVATE switchyard::runtime_static)
endif()
