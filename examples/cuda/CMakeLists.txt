cmake_minimum_required(VERSION 3.22)
project(cuda_example LANGUAGES CXX CUDA)

find_package(gramscope REQUIRED)
add_executable(panels main.cu)
target_link_libraries(panels PRIVATE gramscope::gramscope)
