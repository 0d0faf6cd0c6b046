find_package(xtensor-blas REQUIRED)

switchyard_library(framework)
target_link_libraries(switchyard_framework
  PUBLIC xtensor
  PRIVATE $<BUILD_INTERFACE:xtensor-blas> PkgConfig::switchyard_openblas
          PkgConfig::switchyard_highway TBB::tbb Threads::Threads)

# The tiles need vectors of a fixed size. SSSE3 would add build time for CPUs older than 2008.
target_compile_definitions(switchyard_framework PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")

# Models run on threads with small stacks. Sanitizers pad every frame.
if(SWITCHYARD_STRICT AND NOT SWITCHYARD_SANITIZE)
  target_compile_options(switchyard_framework PRIVATE -Wframe-larger-than=8192)
endif()
