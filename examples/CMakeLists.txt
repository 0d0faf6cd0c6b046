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
