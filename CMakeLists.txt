cmake_minimum_required(VERSION 3.21)
project(stepscope VERSION 0.1.0 LANGUAGES CXX)

option(STEPSCOPE_PYTHON "Build the Python package" OFF)
option(STEPSCOPE_DEVELOP "Build tests, benchmarks and examples; warnings are errors" OFF)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "stepscope runs on Linux only.")
endif()
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

include(CheckLinkerFlag)
include(GNUInstallDirs)
find_package(Threads REQUIRED)

add_library(stepscope_internal INTERFACE)
target_include_directories(stepscope_internal INTERFACE src include)
target_compile_definitions(stepscope_internal INTERFACE STEPSCOPE_VERSION="${PROJECT_VERSION}")
target_compile_options(stepscope_internal INTERFACE -ffunction-sections)
target_link_libraries(stepscope_internal INTERFACE Threads::Threads)
if(STEPSCOPE_DEVELOP)
  target_compile_options(stepscope_internal INTERFACE
    -Wall -Wextra -Wconversion -Wno-missing-field-initializers -Werror
    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)  # GCC 12 sees overlaps in std::string's own code
endif()

# What the recorder and the reader share.
file(GLOB sources CONFIGURE_DEPENDS src/os/*.cpp src/format/*.cpp src/journal/*.cpp)
add_library(stepscope_storage STATIC ${sources})
target_link_libraries(stepscope_storage PUBLIC stepscope_internal)

# The recorder. One copy serves every language in a process, so it is always shared.
file(GLOB sources CONFIGURE_DEPENDS src/record/*.cpp src/probe/*.cpp)
add_library(stepscope SHARED ${sources})
add_library(stepscope::stepscope ALIAS stepscope)
set_target_properties(stepscope PROPERTIES SOVERSION 1)
target_include_directories(stepscope INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_options(stepscope PRIVATE -fno-plt)
target_link_libraries(stepscope PRIVATE stepscope_storage)
target_link_options(stepscope PRIVATE
  "LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/record/exports.map"
  LINKER:--gc-sections LINKER:-z,nodelete)
# It then loads beside whichever libstdc++ the program brought.
check_linker_flag(CXX -static-libstdc++ STEPSCOPE_HAS_STATIC_LIBSTDCXX)
if(STEPSCOPE_HAS_STATIC_LIBSTDCXX AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_link_options(stepscope PRIVATE -static-libstdc++)
endif()

if(STEPSCOPE_PYTHON OR STEPSCOPE_DEVELOP)
  file(GLOB sources CONFIGURE_DEPENDS src/read/*.cpp src/analyze/*.cpp src/export/*.cpp)
  add_library(stepscope_reader STATIC ${sources})
  target_link_libraries(stepscope_reader PUBLIC stepscope_storage)
endif()

include(cmake/package.cmake)
if(STEPSCOPE_PYTHON)
  include(cmake/python.cmake)
endif()
if(STEPSCOPE_DEVELOP)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(bench)
  add_subdirectory(examples/md)
endif()
