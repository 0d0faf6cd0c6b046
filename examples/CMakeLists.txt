# An example is one file. Each checks its own result, and fails if that falls short.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  switchyard_program(${name} ${source})
  target_compile_options(${name} PRIVATE -O1)
  if(BUILD_TESTING)
    add_test(NAME example.${name} COMMAND ${name})
  endif()
endforeach()

add_subdirectory(serving)
switchyard_options(train_routed)
switchyard_options(serve_routed)
