set(library_sources "")
foreach(folder cpu core io io/arrays io/checkpoints io/text distributed verdict pca walk features
        report results reproduce stages)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(APPEND library_sources ${sources})
  # The optimiser's time is spent only where the run's is.
  if(folder MATCHES "^(report|results|reproduce)$")
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS
                                $<IF:$<BOOL:${GRAMSCOPE_SANITIZE}>,-O0,-O1>)
  elseif(GRAMSCOPE_SANITIZE AND NOT folder MATCHES "^(cpu|verdict)$")
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O0)
  endif()
endforeach()
file(GLOB program_sources CONFIGURE_DEPENDS cli/*.cpp)

# Tests and benchmarks link the objects, to reach what the shared library hides.
add_library(gramscope_objects OBJECT ${library_sources})
gramscope_unity(gramscope_objects 20)
target_include_directories(gramscope_objects PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_link_libraries(gramscope_objects PUBLIC
  hwy::hwy fmt::fmt nlohmann_json::nlohmann_json LAPACK::LAPACK OpenMP::OpenMP_CXX
  ZLIB::ZLIB PkgConfig::minizip unistring::unistring Threads::Threads ${CMAKE_DL_LIBS})
# Kept: the portable target, SSE4, AVX2, AVX-512 and NEON. SVE's vectors cannot form arrays.
target_compile_definitions(gramscope_objects PUBLIC
  "HWY_DISABLED_TARGETS=(~(HWY_SCALAR|HWY_EMU128|HWY_SSE4|HWY_AVX2|HWY_AVX3|HWY_NEON))")

add_library(gramscope SHARED)
add_library(gramscope::gramscope ALIAS gramscope)
target_link_libraries(gramscope PRIVATE $<BUILD_INTERFACE:gramscope_objects>)
target_include_directories(gramscope PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(gramscope PUBLIC cxx_std_20)
target_link_options(gramscope PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
# A wheel cannot hold the symbolic links that a version brings.
if(NOT SKBUILD)
  set_target_properties(gramscope PROPERTIES VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()

add_executable(gramscope_program ${program_sources})
gramscope_unity(gramscope_program 20)
target_include_directories(gramscope_program PRIVATE . ${PROJECT_SOURCE_DIR})
target_link_libraries(gramscope_program PRIVATE gramscope CLI11::CLI11 fmt::fmt Threads::Threads
                      ${CMAKE_DL_LIBS})
set_target_properties(gramscope_program PROPERTIES OUTPUT_NAME gramscope)
if(NOT PROJECT_IS_TOP_LEVEL AND NOT GRAMSCOPE_INSTALL)
  set_target_properties(gramscope_program PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
# Parsing options is not worth the optimiser's time.
set_source_files_properties(cli/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
