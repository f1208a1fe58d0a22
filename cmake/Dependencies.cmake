# Finds the libraries, and says how to get any that is missing.

function(gramscope_require found what debian conda)
  if(NOT ${found})
    message(FATAL_ERROR "gramscope needs ${what}. Run scripts/install.sh, or install ${debian} "
                        "(Debian, Ubuntu) or ${conda} (conda-forge).")
  endif()
endfunction()

find_package(Threads REQUIRED)
find_package(OpenMP QUIET COMPONENTS CXX)
gramscope_require(OpenMP_CXX_FOUND "a compiler with OpenMP" g++ cxx-compiler)

if(NOT DEFINED BLA_VENDOR)
  set(BLA_VENDOR OpenBLAS)
  # Debian keeps several builds side by side. This one shares our OpenMP threads.
  if(NOT DEFINED ENV{CONDA_PREFIX})
    list(APPEND CMAKE_LIBRARY_PATH /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openblas-openmp)
  endif()
endif()
find_package(LAPACK QUIET)
gramscope_require(LAPACK_FOUND "BLAS and LAPACK" libopenblas-openmp-dev openblas)

find_package(hwy 1.0 QUIET)
gramscope_require(hwy_FOUND Highway libhwy-dev libhwy)
find_package(fmt QUIET)
gramscope_require(fmt_FOUND fmt libfmt-dev fmt)
if(fmt_VERSION VERSION_GREATER_EQUAL 12)
  # Its core.h no longer declares fmt::format. With older ones, core.h compiles much faster.
  add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE)
endif()
find_package(nlohmann_json QUIET)
gramscope_require(nlohmann_json_FOUND nlohmann-json nlohmann-json3-dev nlohmann_json)
find_package(ZLIB QUIET)
gramscope_require(ZLIB_FOUND zlib zlib1g-dev zlib)
find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  # For zip archives. ISA-L's CRC-32 keeps up with reading, which zlib's does not.
  pkg_check_modules(minizip QUIET IMPORTED_TARGET minizip libisal)
endif()
gramscope_require(minizip_FOUND "minizip, ISA-L and pkg-config"
                  "libminizip-dev libisal-dev pkg-config" "minizip isa-l pkg-config")
find_library(unistring_LIBRARY unistring)
find_path(unistring_INCLUDE_DIR uniconv.h)
gramscope_require(unistring_INCLUDE_DIR libunistring libunistring-dev libunistring)
add_library(unistring::unistring UNKNOWN IMPORTED)
set_target_properties(unistring::unistring PROPERTIES IMPORTED_LOCATION ${unistring_LIBRARY}
                      INTERFACE_INCLUDE_DIRECTORIES ${unistring_INCLUDE_DIR})
find_package(CLI11 QUIET)
gramscope_require(CLI11_FOUND CLI11 libcli11-dev cli11)

if(GRAMSCOPE_CUDA)
  find_package(CUDAToolkit 12 QUIET)
  if(NOT CUDAToolkit_FOUND AND NOT GRAMSCOPE_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "GRAMSCOPE_CUDA is on, but no CUDA toolkit (12 or later) was found.")
  endif()
endif()
if(NOT CUDAToolkit_FOUND)
  message(STATUS "gramscope: building for the CPU only")
endif()
