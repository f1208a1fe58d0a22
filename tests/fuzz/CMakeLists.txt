# The readers alone, instrumented for libFuzzer.
set(host ${PROJECT_SOURCE_DIR}/host)
file(GLOB_RECURSE reader_sources CONFIGURE_DEPENDS ${host}/io/*.cpp)
add_executable(gramscope_fuzz target.cpp ${reader_sources} ${host}/core/options.cpp
               ${host}/core/text.cpp ${host}/cpu/machine.cpp)
target_include_directories(gramscope_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/host)
target_link_libraries(gramscope_fuzz PRIVATE fmt::fmt nlohmann_json::nlohmann_json ZLIB::ZLIB
                      PkgConfig::zip unistring::unistring OpenMP::OpenMP_CXX)
target_compile_options(gramscope_fuzz PRIVATE -fsanitize=fuzzer)
target_link_options(gramscope_fuzz PRIVATE -fsanitize=fuzzer)
