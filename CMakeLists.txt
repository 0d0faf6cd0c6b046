cmake_minimum_required(VERSION 3.25)
project(switchyard VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "A Keras-like C++20 framework whose models choose which part of themselves to run")

include(GNUInstallDirs)
list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  option(BUILD_TESTING "Build the tests" ON)
  enable_testing()
endif()
option(SWITCHYARD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(SWITCHYARD_BENCHMARKS "Build the benchmarks" OFF)
option(SWITCHYARD_STRICT "Turn on strict warnings, as errors" OFF)
set(SWITCHYARD_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize")

include(Dependencies)
include(Targets)

add_subdirectory(framework)
add_subdirectory(layers)
add_subdirectory(models)

add_library(switchyard INTERFACE)
add_library(switchyard::switchyard ALIAS switchyard)
target_link_libraries(switchyard INTERFACE switchyard_models)

if(SWITCHYARD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  add_subdirectory(tests)
endif()
if(SWITCHYARD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()

include(Install)
