cmake_minimum_required(VERSION 3.21)
project(md LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(stepscope REQUIRED)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
  endif()
endif()

add_executable(md md.cpp)
target_compile_features(md PRIVATE cxx_std_20)
target_link_libraries(md PRIVATE stepscope::stepscope)
