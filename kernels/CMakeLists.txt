file(GLOB kernel_sources CONFIGURE_DEPENDS *.cu)
set(GRAMSCOPE_KERNEL_SOURCES ${kernel_sources} PARENT_SCOPE)
if(NOT CUDAToolkit_FOUND OR GRAMSCOPE_SANITIZE)
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Turing to Blackwell, and PTX for GPUs that come later. The kernels use nothing that Turing lacks,
  # so their PTX changes only at Blackwell, where nvcc has another front end. Making it is the slow
  # step, so each PTX is assembled for several architectures. (ccache takes the short -gencode for -g.)
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  set(gencode "--generate-code=arch=compute_75,code=[sm_75,sm_80,sm_90,compute_75]")
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    set(gencode "--generate-code=arch=compute_75,code=[sm_75,sm_80,sm_90]"
                "--generate-code=arch=compute_100,code=[sm_100,sm_120,compute_100]")
  endif()
endif()
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
enable_language(CUDA)
include(${PROJECT_SOURCE_DIR}/cmake/CudaStandard.cmake)

add_library(gramscope_cuda MODULE ${kernel_sources})
gramscope_unity(gramscope_cuda 30)
set_target_properties(gramscope_cuda PROPERTIES CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY Static)
target_include_directories(gramscope_cuda PRIVATE ${PROJECT_SOURCE_DIR}/include
                           ${PROJECT_SOURCE_DIR}/host)
target_link_libraries(gramscope_cuda PRIVATE CUDA::cublas CUDA::cusolver ${CMAKE_DL_LIBS})
# Always errors: device code that calls a host function only warns, and compiles to an empty kernel.
target_compile_options(gramscope_cuda PRIVATE ${gencode} --expt-relaxed-constexpr --Werror=all-warnings)
if(GRAMSCOPE_WERROR)
  target_compile_options(gramscope_cuda PRIVATE -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
endif()
target_link_options(gramscope_cuda PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
# Whoever builds the library gets the module beside it.
add_dependencies(gramscope gramscope_cuda)
set(GRAMSCOPE_MODULES ${GRAMSCOPE_MODULES} gramscope_cuda PARENT_SCOPE)
