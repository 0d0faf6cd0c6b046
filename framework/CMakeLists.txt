# The engine is compiled once, for both the full library and the small runtime. It leaves threads,
# BLAS and the general kernels to src/libraries in the first, and to src/standalone in the second.
file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER engine_sources EXCLUDE REGEX "/src/(libraries|standalone)/[^/]*$")
add_library(switchyard_engine OBJECT ${engine_sources})
switchyard_compiles(switchyard_engine ${engine_sources})

# The tiles need vectors of a fixed size. SSSE3 would add build time for CPUs older than 2008.
add_library(switchyard_simd INTERFACE)
target_compile_definitions(switchyard_simd INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")

add_library(switchyard_engine_options INTERFACE)
target_link_libraries(switchyard_engine_options INTERFACE switchyard_simd)
target_include_directories(switchyard_engine_options INTERFACE include src)
foreach(header fmt/format-inl.h hwy/highway.h nlohmann/json.hpp)
  string(REGEX REPLACE "/.*" "" library ${header})
  string(TOUPPER SWITCHYARD_${library}_INCLUDE_DIR folder)
  find_path(${folder} ${header} REQUIRED
    HINTS ${switchyard_highway_INCLUDE_DIRS} ${fmt_DIR}/../../../include)
  target_include_directories(switchyard_engine_options SYSTEM INTERFACE ${${folder}})
endforeach()
# So that the runtime can drop what it never calls, and make its other symbols local.
target_compile_options(switchyard_engine_options INTERFACE
  $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
if(MINGW)
  # g++ cannot align its stack for AVX on Windows.
  target_compile_options(switchyard_engine_options INTERFACE -Wa,-muse-unaligned-vector-move)
  target_compile_definitions(switchyard_engine_options INTERFACE HWY_STATIC_DEFINE)
else()
  target_compile_options(switchyard_engine_options INTERFACE -ffunction-sections -fdata-sections)
endif()
# Models run on threads with small stacks. Sanitizers pad every frame.
if(SWITCHYARD_STRICT AND NOT SWITCHYARD_SANITIZE)
  target_compile_options(switchyard_engine PRIVATE -Wframe-larger-than=8192)
endif()
target_link_libraries(switchyard_engine PRIVATE switchyard_engine_options)

include(Runtime)
if(SWITCHYARD_RUNTIME_ONLY)
  return()
endif()

find_package(xtensor-blas REQUIRED)
switchyard_library(framework ONLY libraries)
target_sources(switchyard_framework PRIVATE $<TARGET_OBJECTS:switchyard_engine>)
target_link_libraries(switchyard_framework
  PUBLIC xtensor
  PRIVATE $<BUILD_INTERFACE:xtensor-blas> PkgConfig::switchyard_openblas
          PkgConfig::switchyard_highway TBB::tbb Threads::Threads)
