# Without a mistake, the file compiles.
add_library(misuse OBJECT misuse.cpp)
target_link_libraries(misuse PRIVATE switchyard_framework)

function(expect_advice mistake advice)
  add_test(NAME misuse.${mistake} COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -D${mistake}
    -I${PROJECT_SOURCE_DIR}/framework/include ${CMAKE_CURRENT_SOURCE_DIR}/misuse.cpp)
  set_tests_properties(misuse.${mistake} PROPERTIES PASS_REGULAR_EXPRESSION "error.*${advice}")
endfunction()

expect_advice(BOOL_PREDICATE "feed a boolean Input")
expect_advice(TENSOR_IN_IF "write ops::cond")
expect_advice(TENSOR_AS_BRANCH "A branch is a function")
expect_advice(TENSOR_AMONG_BRANCHES "A branch is a function")
expect_advice(ADDING_TO_A_WEIGHT "call assign")
