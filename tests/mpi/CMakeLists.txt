switchyard_program(mpi_tests distributed_test.cpp)
target_link_libraries(mpi_tests PRIVATE test_support switchyard::mpi)

# Open MPI, on this machine alone, over shared memory.
set(environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1
  OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
  OMPI_MCA_oob_tcp_if_include=lo
  ASAN_OPTIONS=detect_leaks=0)  # Open MPI keeps memory to the end.

function(add_mpi_test name ranks filter)
  add_test(NAME mpi.${name} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks}
    $<TARGET_FILE:mpi_tests> --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(mpi.${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 120 ${ARGN})
endfunction()

add_mpi_test(two_ranks 2 Distributed.*)
add_mpi_test(three_ranks 3 Distributed.*)
add_mpi_test(error 2 Failing.ABadIndexOnOneRank
  PASS_REGULAR_EXPRESSION "error on rank 1: .*index 77 in row 10")
add_mpi_test(early_exit 2 Failing.ARankThatLeaves
  PASS_REGULAR_EXPRESSION "error on rank 0: another process ended")
