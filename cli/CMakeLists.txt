find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
switchyard_program(switchyard_cli ${sources})
target_link_libraries(switchyard_cli PRIVATE CLI11::CLI11 fmt::fmt)
target_compile_definitions(switchyard_cli PRIVATE SWITCHYARD_VERSION="${PROJECT_VERSION}")
if(TARGET switchyard_mpi)
  target_link_libraries(switchyard_cli PRIVATE switchyard::mpi)
  set_source_files_properties(commands.cpp PROPERTIES COMPILE_DEFINITIONS SWITCHYARD_HAS_MPI)
endif()
# Optimising CLI11 would only lengthen the build.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)

file(RELATIVE_PATH library_dir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(switchyard_cli PROPERTIES OUTPUT_NAME switchyard
  INSTALL_RPATH "$ORIGIN/${library_dir}")
install(TARGETS switchyard_cli)
