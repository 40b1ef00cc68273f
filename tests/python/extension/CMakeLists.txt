cmake_minimum_required(VERSION 3.21)
project(extension LANGUAGES CXX)

find_package(stepscope 0.1 REQUIRED)
add_library(extension MODULE extension.cpp)
target_link_libraries(extension PRIVATE stepscope::stepscope)
