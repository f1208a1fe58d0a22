# The readers alone, instrumented for libFuzzer.
file(GLOB reader_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/host/io/*.cpp)
list(FILTER reader_sources EXCLUDE REGEX "/(files|run|directions|checkpoint_source|[a-z_]*result[a-z_]*)\\.cpp$")
add_executable(gramscope_fuzz target.cpp ${reader_sources} ${PROJECT_SOURCE_DIR}/host/core/text.cpp
               ${PROJECT_SOURCE_DIR}/host/core/machine.cpp)
target_include_directories(gramscope_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/host)
target_link_libraries(gramscope_fuzz PRIVATE fmt::fmt nlohmann_json::nlohmann_json ZLIB::ZLIB
                      PkgConfig::libzip OpenMP::OpenMP_CXX)
target_compile_options(gramscope_fuzz PRIVATE -fsanitize=fuzzer)
target_link_options(gramscope_fuzz PRIVATE -fsanitize=fuzzer)
