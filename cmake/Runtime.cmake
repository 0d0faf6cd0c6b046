# The small runtime: the engine under a C API, with no library but those of C and C++.
file(GLOB standalone_sources CONFIGURE_DEPENDS src/standalone/*.cpp)
add_library(switchyard_standalone OBJECT ${standalone_sources})
switchyard_compiles(switchyard_standalone)
target_link_libraries(switchyard_standalone PRIVATE switchyard_engine_options)
target_compile_definitions(switchyard_standalone PRIVATE SWITCHYARD_VERSION="${PROJECT_VERSION}")
set(runtime_objects $<TARGET_OBJECTS:switchyard_engine> $<TARGET_OBJECTS:switchyard_standalone>)

# Its ABI only grows, so its SOVERSION stays.
add_library(switchyard_runtime SHARED ${runtime_objects})
set_target_properties(switchyard_runtime PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
set(symbols ${CMAKE_CURRENT_SOURCE_DIR}/src/standalone/exported_symbols.map)
target_link_options(switchyard_runtime PRIVATE LINKER:--version-script=${symbols}
  LINKER:--gc-sections $<$<BOOL:${MINGW}>:-static>)
switchyard_options(switchyard_runtime)
if(NOT SWITCHYARD_SANITIZE)
  target_link_options(switchyard_runtime PRIVATE LINKER:--no-undefined)
endif()
set(runtime_names runtime)

# One object with only sy_* left global, so that a program can have its own Highway or fmt, or the
# full library, beside it. That takes GNU's linker, even where the compiler prefers another.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-prog-name=ld.bfd
  OUTPUT_VARIABLE gnu_linker OUTPUT_STRIP_TRAILING_WHITESPACE)
find_program(SWITCHYARD_GNU_LINKER NAMES ${gnu_linker})
if(SWITCHYARD_STATIC_RUNTIME AND SWITCHYARD_GNU_LINKER AND CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF"
   AND NOT SWITCHYARD_SANITIZE)
  add_custom_command(OUTPUT runtime.o
    COMMAND ${SWITCHYARD_GNU_LINKER} -r --force-group-allocation -o runtime.o
      "$<FILTER:${runtime_objects},EXCLUDE,[.][gp]ch$>"
    COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=sy_* runtime.o
    DEPENDS switchyard_engine switchyard_standalone ${runtime_objects}
    COMMAND_EXPAND_LISTS VERBATIM)
  add_library(switchyard_runtime_static STATIC ${CMAKE_CURRENT_BINARY_DIR}/runtime.o)
  # For projects that enable only C.
  list(FILTER CMAKE_CXX_IMPLICIT_LINK_LIBRARIES INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
  target_link_libraries(switchyard_runtime_static INTERFACE ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
  list(APPEND runtime_names runtime_static)
endif()

foreach(name ${runtime_names})
  add_library(switchyard::${name} ALIAS switchyard_${name})
  set_target_properties(switchyard_${name} PROPERTIES EXPORT_NAME ${name}
    OUTPUT_NAME switchyard_runtime LINKER_LANGUAGE CXX)
  target_include_directories(switchyard_${name} INTERFACE
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  install(TARGETS switchyard_${name} EXPORT switchyardRuntime)
endforeach()
install(FILES include/switchyard/runtime.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/switchyard)
