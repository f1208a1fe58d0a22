file(GLOB kernel_sources CONFIGURE_DEPENDS *.cu)
set(GRAMSCOPE_KERNEL_SOURCES ${kernel_sources} PARENT_SCOPE)
if(NOT CUDAToolkit_FOUND OR GRAMSCOPE_SANITIZE)
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Turing to Blackwell. The last one also carries PTX, for GPUs that come later.
  if(CUDAToolkit_VERSION VERSION_LESS 12.8)
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  else()
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90-real 100-real 120)
  endif()
endif()
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
enable_language(CUDA)
include(${PROJECT_SOURCE_DIR}/cmake/CudaStandard.cmake)

add_library(gramscope_cuda MODULE ${kernel_sources})
set_target_properties(gramscope_cuda PROPERTIES CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY Static)
target_include_directories(gramscope_cuda PRIVATE ${PROJECT_SOURCE_DIR}/include
                           ${PROJECT_SOURCE_DIR}/host)
target_link_libraries(gramscope_cuda PRIVATE CUDA::cublas CUDA::cusolver ${CMAKE_DL_LIBS})
# Always errors: device code that calls a host function only warns, and compiles to an empty kernel.
target_compile_options(gramscope_cuda PRIVATE --expt-relaxed-constexpr --Werror=all-warnings)
if(GRAMSCOPE_WERROR)
  target_compile_options(gramscope_cuda PRIVATE -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
endif()
target_link_options(gramscope_cuda PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
# Whoever builds the library gets the module beside it.
add_dependencies(gramscope gramscope_cuda)
set(GRAMSCOPE_MODULES ${GRAMSCOPE_MODULES} gramscope_cuda PARENT_SCOPE)
