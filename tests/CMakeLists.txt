find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC switchyard::switchyard switchyard::runtime
  switchyard_models_private GTest::gtest PkgConfig::switchyard_highway PRIVATE PkgConfig::switchyard_zip)
set_source_files_properties(support/fixtures.cpp PROPERTIES
  COMPILE_DEFINITIONS SWITCHYARD_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
switchyard_options(test_support)

# Optimising the tests' own code would only lengthen the build.
add_compile_options(-O0)

# One program for each folder.
foreach(folder framework layers models)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  switchyard_program(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE test_support)
  target_precompile_headers(${folder}_tests PRIVATE ${standard_headers} <gtest/gtest.h>)
  switchyard_batches(${folder}_tests ${sources})
  # In halves, so that no core waits for the longest program.
  foreach(half 0 1)
    add_test(NAME ${folder}.${half} COMMAND ${folder}_tests --gtest_brief=1)
    set_tests_properties(${folder}.${half} PROPERTIES
      ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${half}")
  endforeach()
endforeach()

# Open MPI, on this machine alone, over shared memory.
set(mpi_environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1
  OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
  OMPI_MCA_oob_tcp_if_include=lo
  ASAN_OPTIONS=detect_leaks=0)  # Open MPI keeps memory to the end.

if(TARGET switchyard_cli)
  file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
  switchyard_program(cli_tests ${sources})
  target_link_libraries(cli_tests PRIVATE test_support)
  target_compile_definitions(cli_tests PRIVATE SWITCHYARD_CLI="$<TARGET_FILE:switchyard_cli>")
  add_dependencies(cli_tests switchyard_cli)
  add_test(NAME cli COMMAND cli_tests --gtest_brief=1)
  target_compile_definitions(cli_tests PRIVATE SWITCHYARD_HAS_ONNX=$<BOOL:${switchyard_has_onnx}>)
  if(TARGET switchyard_mpi)
    list(JOIN mpi_environment " " settings)
    target_compile_definitions(cli_tests PRIVATE
      "SWITCHYARD_MPIRUN=\"env ${settings} ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG}\"")
  endif()
endif()

if(switchyard_has_onnx)
  # ONNX's own checker reads what these write.
  find_library(SWITCHYARD_ONNX_CHECKER onnx REQUIRED)
  switchyard_program(onnx_tests onnx/export_test.cpp)
  target_link_libraries(onnx_tests PRIVATE test_support ${SWITCHYARD_ONNX_CHECKER} switchyard_libonnx)
  add_test(NAME onnx COMMAND onnx_tests --gtest_brief=1)
endif()

add_test(NAME layering COMMAND ${PROJECT_SOURCE_DIR}/scripts/check_layering)
add_test(NAME layering.catches COMMAND ${PROJECT_SOURCE_DIR}/scripts/check_layering
  ${CMAKE_CURRENT_SOURCE_DIR}/layering)
set_tests_properties(layering.catches PROPERTIES
  PASS_REGULAR_EXPRESSION "upward.hpp: runtime/plan.hpp is not below graph")

add_subdirectory(misuse)
add_subdirectory(docs)

# Sanitizers have their own operator new.
if(NOT SWITCHYARD_SANITIZE)
  file(GLOB sources CONFIGURE_DEPENDS scale/*.cpp)
  switchyard_program(scale_tests ${sources})
  target_precompile_headers(scale_tests PRIVATE support/support.hpp)
  target_link_libraries(scale_tests PRIVATE test_support ${CMAKE_DL_LIBS})
  add_test(NAME scale COMMAND scale_tests --gtest_brief=1)
endif()

if(TARGET switchyard_mpi)
  add_subdirectory(mpi)
endif()

# For scripts/interop.
file(GLOB sources CONFIGURE_DEPENDS layers/*.cpp)  # They hold the table of layer cases.
switchyard_program(interop_models EXCLUDE_FROM_ALL interop/write_models.cpp ${sources})
target_link_libraries(interop_models PRIVATE test_support)
if(switchyard_has_onnx)
  file(GLOB onnx_sources CONFIGURE_DEPENDS interop/exports/*.cpp framework/*_cases.cpp)
  list(APPEND sources ${onnx_sources} framework/case_model.cpp framework/planned_case.cpp
    framework/expanded_depthwise_test.cpp framework/padded_window_test.cpp
    framework/random_graphs/generators.cpp framework/random_graphs/graphs.cpp
    framework/random_graphs/program.cpp)
  switchyard_program(onnx_cases EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(onnx_cases PRIVATE test_support)
  switchyard_batches(onnx_cases ${sources})
endif()

# The thread tests alone, so that a ThreadSanitizer build stays short.
if(SWITCHYARD_SANITIZE STREQUAL "thread")
  switchyard_program(thread_tests models/threads_test.cpp)
  target_link_libraries(thread_tests PRIVATE test_support)
endif()
