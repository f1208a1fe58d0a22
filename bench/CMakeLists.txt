find_package(benchmark QUIET)
gramscope_require(benchmark_FOUND "Google Benchmark" libbenchmark-dev benchmark)

add_executable(gramscope_bench main.cpp jobs.cpp stages.cpp)
target_link_libraries(gramscope_bench PRIVATE gramscope_objects benchmark::benchmark)

add_executable(gramscope_study verdict_study.cpp)
target_include_directories(gramscope_study PRIVATE ${PROJECT_SOURCE_DIR}/host)
target_link_libraries(gramscope_study PRIVATE gramscope fmt::fmt OpenMP::OpenMP_CXX)
