# An example is one file. Each checks its own result, and fails if that falls short.
set(text_generation_test_arguments 1) # One epoch beats the bigram model clearly.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  switchyard_program(${name} ${source})
  target_compile_options(${name} PRIVATE -O1)
  if(BUILD_TESTING)
    add_test(NAME example.${name} COMMAND ${name} ${${name}_test_arguments})
  endif()
endforeach()

add_subdirectory(serving)
switchyard_options(train_routed)
switchyard_options(serve_routed)

add_subdirectory(embedding)
if(SWITCHYARD_STRICT)
  target_compile_options(sensors PRIVATE -std=c99 -Wall -Wextra -Wpedantic -Wconversion -Werror)
endif()
if(BUILD_TESTING)
  set(exported ${CMAKE_CURRENT_BINARY_DIR}/serving/routed.safetensors)
  add_test(NAME example.embedding.c COMMAND sensors ${exported})
  set(embedding_tests example.embedding.c)
  if(TARGET sensors_static)
    add_test(NAME example.embedding.static COMMAND sensors_static ${exported})
    list(APPEND embedding_tests example.embedding.static)
  endif()
  # The system's own, which is the one that has the system's NumPy.
  find_program(SWITCHYARD_PYTHON python3 HINTS /usr/bin)
  add_test(NAME example.embedding.python COMMAND ${SWITCHYARD_PYTHON} -B
    ${CMAKE_CURRENT_SOURCE_DIR}/embedding/switchyard_runtime.py
    $<TARGET_FILE:switchyard::runtime> ${exported})
  set_tests_properties(${embedding_tests} example.embedding.python PROPERTIES
    FIXTURES_REQUIRED routed_model)
endif()
