set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
switchyard_program(mpi_tests distributed_test.cpp)
target_link_libraries(mpi_tests PRIVATE test_support switchyard::mpi MPI::MPI_CXX)

function(add_mpi_test name ranks filter)
  add_test(NAME mpi.${name} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks}
    $<TARGET_FILE:mpi_tests> --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(mpi.${name} PROPERTIES ENVIRONMENT "${mpi_environment}" TIMEOUT 120 ${ARGN})
endfunction()

add_mpi_test(one_rank 1 OneRank.*)
add_mpi_test(two_ranks 2 Distributed.*)
add_mpi_test(three_ranks 3 Distributed.*)
add_mpi_test(own_mpi 2 Finalizing.ASessionMayOutliveTheProgramsOwnMpi)
add_mpi_test(own_finalize 2 Finalizing.TheProgramMayEndWhatASessionStarted)
add_mpi_test(error 2 Failing.ABadIndexOnOneRank
  PASS_REGULAR_EXPRESSION "error on rank 1: .*index 77 in row 10")
add_mpi_test(early_exit 2 Failing.ARankThatLeaves
  PASS_REGULAR_EXPRESSION "error on rank 0: another process ended")
