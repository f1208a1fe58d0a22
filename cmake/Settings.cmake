# Compiler settings. They apply to this project's directories only.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

find_program(GRAMSCOPE_CCACHE ccache)
if(PROJECT_IS_TOP_LEVEL AND GRAMSCOPE_CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${GRAMSCOPE_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${GRAMSCOPE_CCACHE})
endif()

add_compile_definitions(GRAMSCOPE_VERSION="${PROJECT_VERSION}")
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  # A caller without a build type should still get a fast engine.
  add_compile_options(-O3 -DNDEBUG)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-fno-math-errno>")
if(GRAMSCOPE_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Werror>)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 warns falsely about std::string concatenation (its bug 105651), and about
  # strings in nested aggregates.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict;-Wno-maybe-uninitialized>")
endif()
if(GRAMSCOPE_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=address,undefined)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # The same checks as calls, for code that takes longer to compile than to run.
    set(GRAMSCOPE_OUTLINED_CHECKS --param=asan-instrumentation-with-call-threshold=0
                                  --param=use-after-scope-direct-emission-threshold=0)
  endif()
endif()

# Compiles the files of each folder or UNITY_GROUP as one, up to `size` of them, since their headers
# take most of the time. The last file includes the others. Unlike CMake's own unity build, that works
# for CUDA, and names no build folder, so all builds share the compiler cache.
function(gramscope_unity target size)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source)
    # Highway's files include themselves, and cuRAND's host test redefines its headers' macros.
    file(STRINGS ${source} alone REGEX "^#define (HWY_TARGET_INCLUDE|QUALIFIERS)")
    if(alone OR source MATCHES "/main\\.cpp$" OR NOT GRAMSCOPE_UNITY)
      continue()
    endif()
    get_source_file_property(group ${source} UNITY_GROUP)
    if(NOT group)
      cmake_path(GET source PARENT_PATH group)
    endif()
    if(NOT group STREQUAL last_group OR count EQUAL size)
      set(includes "")
      set(count 0)
    else()
      list(APPEND includes -include ${last_source})
      set_source_files_properties(${last_source} PROPERTIES HEADER_FILE_ONLY ON)
      set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS ${includes})
    endif()
    set(last_group ${group})
    set(last_source ${source})
    math(EXPR count "${count} + 1")
  endforeach()
endfunction()
