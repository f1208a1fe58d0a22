find_package(benchmark QUIET)
gramscope_require(benchmark_FOUND "Google Benchmark" libbenchmark-dev benchmark)

add_library(bench_common OBJECT benchmarks.cpp)
target_include_directories(bench_common PUBLIC .)
target_link_libraries(bench_common PUBLIC gramscope_objects benchmark::benchmark)

add_executable(gramscope_bench main.cpp jobs.cpp limits.cpp stages.cpp)
gramscope_unity(gramscope_bench 20)
target_link_libraries(gramscope_bench PRIVATE bench_common gramscope_objects)

if(CUDAToolkit_FOUND)
  add_library(candidates OBJECT candidates.cpp)
  target_include_directories(candidates SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_include_directories(candidates PRIVATE ${PROJECT_SOURCE_DIR}/kernels)
  target_link_libraries(candidates PRIVATE bench_common)
  add_executable(gramscope_candidates)
  target_link_libraries(gramscope_candidates PRIVATE candidates bench_common gramscope_objects
                        CUDA::cublas CUDA::cusolver CUDA::cudart_static)
endif()
if(TARGET cuda_emulator)
  add_executable(emulated_candidates)
  target_link_libraries(emulated_candidates PRIVATE candidates bench_common gramscope_objects
                        cuda_emulator)
  add_test(NAME candidates COMMAND emulated_candidates --small --benchmark_min_time=0.001)
  set_tests_properties(candidates PROPERTIES FAIL_REGULAR_EXPRESSION "ERROR OCCURRED" ENVIRONMENT
                       GRAMSCOPE_CUDA_MODULE=$<TARGET_FILE:gramscope_emulated>)
endif()

add_executable(gramscope_study verdict_study.cpp)
target_include_directories(gramscope_study PRIVATE ${PROJECT_SOURCE_DIR}/host)
target_link_libraries(gramscope_study PRIVATE gramscope fmt::fmt OpenMP::OpenMP_CXX)
