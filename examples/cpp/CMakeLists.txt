cmake_minimum_required(VERSION 3.22)
project(cpp_example LANGUAGES CXX)

find_package(gramscope REQUIRED)
add_executable(walk main.cpp)
target_link_libraries(walk PRIVATE gramscope::gramscope)
