# The library's own dependencies are private, so there is nothing else to find.
include(${CMAKE_CURRENT_LIST_DIR}/gramscope-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/CudaStandard.cmake)
