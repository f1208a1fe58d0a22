# Nothing here is installed. Its libraries stay out of lib/, where the real module is looked for.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(cuda_emulator SHARED fiber.cpp libraries.cpp memory.cpp streams.cpp tensor_core.cpp
            threads.cpp)
set_target_properties(cuda_emulator PROPERTIES CXX_VISIBILITY_PRESET default)
target_include_directories(cuda_emulator PUBLIC . ${PROJECT_SOURCE_DIR}/include
                           ${PROJECT_SOURCE_DIR}/host)
list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE cccl_directories)
target_include_directories(cuda_emulator SYSTEM PUBLIC include ${CUDAToolkit_INCLUDE_DIRS})
foreach(directory ${cccl_directories})
  if(EXISTS ${directory})
    target_include_directories(cuda_emulator SYSTEM PUBLIC ${directory})
  endif()
endforeach()
target_link_libraries(cuda_emulator PRIVATE LAPACK::LAPACK)
set_source_files_properties(libraries.cpp PROPERTIES COMPILE_OPTIONS -O3)
# It converts NaN to an integer, and then does not use the result.
set_source_files_properties(tensor_core.cpp PROPERTIES COMPILE_OPTIONS
                            "-O3;-fopenmp-simd;-fno-trapping-math;-fno-sanitize=all")
# The switch between fibers would trip a shadow stack and the checks of a fortified longjmp.
set_source_files_properties(fiber.cpp PROPERTIES COMPILE_OPTIONS
                            "-fcf-protection=none;-U_FORTIFY_SOURCE")

# Compiles .cu files as C++.
function(add_emulated_library name kind)
  add_library(${name} ${kind} ${ARGN})
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX)
  target_compile_options(${name} PRIVATE "SHELL:-x c++" -fno-strict-aliasing -Wno-unknown-pragmas
                         "SHELL:-include ${CMAKE_CURRENT_SOURCE_DIR}/device_code.hpp")
  target_link_libraries(${name} PRIVATE cuda_emulator ${CMAKE_DL_LIBS})
  target_link_options(${name} PRIVATE LINKER:--no-undefined)
endfunction()

add_emulated_library(emulated_kernels OBJECT ${GRAMSCOPE_KERNEL_SOURCES})
gramscope_unity(emulated_kernels 30)
# Its time goes to switching threads, which no optimiser shortens.
target_compile_options(emulated_kernels PRIVATE $<IF:$<BOOL:${GRAMSCOPE_SANITIZE}>,-Og,-O1>)
add_library(emulated_batched_solver SHARED batched_solver.cpp)
set_target_properties(emulated_batched_solver PROPERTIES CXX_VISIBILITY_PRESET default)
target_link_libraries(emulated_batched_solver PRIVATE cuda_emulator)
# The second finds a cuSOLVER from before CUDA 12.6.2.
foreach(module gramscope_emulated gramscope_emulated_unbatched)
  add_library(${module} MODULE)
  target_link_libraries(${module} PRIVATE emulated_kernels cuda_emulator ${CMAKE_DL_LIBS})
  target_link_options(${module} PRIVATE LINKER:--no-undefined LINKER:--no-as-needed)
endforeach()
target_link_libraries(gramscope_emulated PRIVATE emulated_batched_solver)
add_test(NAME unbatched COMMAND gramscope_tests --gtest_brief=1
         --gtest_filter=Primitive.SolvesAStack*/cuda:Products.OfASweep*/cuda)
set_tests_properties(unbatched PROPERTIES ENVIRONMENT
  "GRAMSCOPE_CUDA_MODULE=$<TARGET_FILE:gramscope_emulated_unbatched>;GRAMSCOPE_REQUIRE_GPU=1")
add_emulated_library(planted_faults SHARED planted_faults.cu)

set_source_files_properties(emulator_test.cpp caller_test.cpp PROPERTIES COMPILE_OPTIONS -O0)
add_executable(emulator_tests emulator_test.cpp)
target_include_directories(emulator_tests PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(emulator_tests PRIVATE planted_faults cuda_emulator GTest::gtest_main)
add_test(NAME emulator COMMAND emulator_tests)

add_executable(caller_tests caller_test.cpp downloads_test.cpp verdict_downloads_test.cpp)
target_link_libraries(caller_tests PRIVATE gramscope cuda_emulator GTest::gtest_main)
add_test(NAME caller COMMAND caller_tests)
set_tests_properties(caller PROPERTIES ENVIRONMENT
                     GRAMSCOPE_CUDA_MODULE=$<TARGET_FILE:gramscope_emulated>)

# tests/package builds the example against the installed library; here it is for the linter.
add_emulated_library(cuda_example OBJECT ${PROJECT_SOURCE_DIR}/examples/cuda/main.cu)
set_target_properties(cuda_example PROPERTIES EXCLUDE_FROM_ALL ON)
file(GENERATE OUTPUT cuda_headers.txt CONTENT "${CUDAToolkit_INCLUDE_DIRS}")
