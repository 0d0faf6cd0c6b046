# The optional component: only a program that links switchyard::mpi depends on MPI.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  return()
endif()

switchyard_library(mpi EXPORT switchyardMpi USES models)
target_link_libraries(switchyard_mpi PRIVATE MPI::MPI_CXX)
add_library(switchyard::mpi ALIAS switchyard_mpi)
install(EXPORT switchyardMpi NAMESPACE switchyard:: FILE switchyardMpiTargets.cmake
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/switchyard)
