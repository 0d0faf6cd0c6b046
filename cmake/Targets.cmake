# Only system headers are precompiled: ccache would share one of ours between checkouts.
set(standard_headers ${CMAKE_CURRENT_LIST_DIR}/standard_headers.hpp)

# Options for the project's own code. None reaches a user's targets.
function(switchyard_options target)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
  if(SWITCHYARD_STRICT)
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wconversion
      -Wno-sign-conversion -Wold-style-cast -Wnon-virtual-dtor -Woverloaded-virtual -Werror
      # g++ 12 reports impossible overlaps and lengths inside std::string.
      $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-stringop-overflow>)
  endif()
  if(SWITCHYARD_SANITIZE)
    target_compile_options(${target} PRIVATE -fsanitize=${SWITCHYARD_SANITIZE}
      -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PUBLIC -fsanitize=${SWITCHYARD_SANITIZE})
  endif()
endfunction()

# Compiles a folder's files in batches, which then share the cost of their templates. So a name
# that is private to one file must not be used for something else in the same folder.
function(switchyard_batches target)
  if(DEFINED CMAKE_UNITY_BUILD AND NOT CMAKE_UNITY_BUILD)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # g++ takes each included source for a header.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  set(batch_size 14)
  foreach(source ${ARGN})
    # Highway includes such a file again for each kind of CPU.
    file(STRINGS ${source} includes_itself REGEX "hwy/foreach_target.h")
    if(includes_itself)
      continue()
    endif()
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    list(APPEND earlier_in_${folder} ${source})
    list(LENGTH earlier_in_${folder} place)
    math(EXPR batch "(${place} - 1) / ${batch_size}")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}_${batch})
  endforeach()
endfunction()

# How the sources of a library are compiled.
function(switchyard_compiles target)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  switchyard_options(${target})
  list(LENGTH ARGN count)
  if(count GREATER 1)
    target_precompile_headers(${target} PRIVATE ${standard_headers})
    switchyard_batches(${target} ${ARGN})
  endif()
endfunction()

# A library from this folder's include/ (public) and src/ (private). Later folders reach the
# private headers through switchyard_<name>_private, which is never installed. WITHOUT names a
# folder of src/ that is built on its own, and ONLY the one folder that is not.
function(switchyard_library name)
  cmake_parse_arguments(arg "" "EXPORT;WITHOUT;ONLY" USES ${ARGN})
  if(NOT arg_EXPORT)
    set(arg_EXPORT switchyard)
  endif()
  set(target switchyard_${name})
  cmake_path(APPEND pattern src ${arg_ONLY} *.cpp)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${pattern})
  if(arg_WITHOUT)
    list(FILTER sources EXCLUDE REGEX "/src/${arg_WITHOUT}/[^/]*$")
  endif()
  add_library(${target} ${sources})
  switchyard_compiles(${target} ${sources})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name}
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    INSTALL_RPATH "$ORIGIN")
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

  add_library(${target}_private INTERFACE)
  target_include_directories(${target}_private INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/src)
  target_link_libraries(${target}_private INTERFACE fmt::fmt)
  foreach(lower ${arg_USES})
    target_link_libraries(${target} PUBLIC switchyard_${lower})
    target_link_libraries(${target}_private INTERFACE switchyard_${lower}_private)
  endforeach()
  target_include_directories(${target} PRIVATE
    $<TARGET_PROPERTY:${target}_private,INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_libraries(${target} PRIVATE fmt::fmt)

  install(TARGETS ${target} EXPORT ${arg_EXPORT})
  install(DIRECTORY include/ TYPE INCLUDE)
endfunction()

function(switchyard_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE switchyard::switchyard)
  switchyard_options(${name})
endfunction()
