cmake_minimum_required(VERSION 3.21)
project(stepscope VERSION 0.1.0 LANGUAGES CXX)

option(STEPSCOPE_PYTHON "Build the Python package" OFF)
option(STEPSCOPE_DEVELOP "Build tests, benchmarks and examples; warnings are errors" OFF)
set(STEPSCOPE_ENGINE "" CACHE PATH "A development build, whose libraries serve another Python")

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  set(other_platform "_macos\\.cpp$")
elseif(APPLE)
  set(other_platform "_linux\\.cpp$")
else()
  message(FATAL_ERROR "stepscope runs on Linux and macOS only.")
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

include(CheckCompilerFlag)
include(CheckLinkerFlag)
include(GNUInstallDirs)
find_package(Threads REQUIRED)

# A process gets the first libstdc++ that anything loads. Ours must not be that one: it may be older
# than what the program's own libraries need, as in a conda environment.
function(stepscope_self_contained target exports)
  if(APPLE)
    return()
  endif()
  target_link_options(${target} PRIVATE
    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/${exports}" LINKER:--gc-sections)
  check_linker_flag(CXX -static-libstdc++ STEPSCOPE_HAS_STATIC_LIBSTDCXX)
  if(STEPSCOPE_HAS_STATIC_LIBSTDCXX AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    target_link_options(${target} PRIVATE -static-libstdc++)
  endif()
endfunction()

# Compiles folders or files as one unit, as the standard headers cost more than most of our files
# do. So names in unnamed namespaces must differ within a namespace.
function(stepscope_add_unit target)
  string(MAKE_C_IDENTIFIER ${ARGV1} unit)
  list(TRANSFORM ARGN APPEND /*.cpp REGEX "^[^.]*$")
  foreach(pattern ${ARGN})
    file(GLOB sources CONFIGURE_DEPENDS ${pattern})
    list(FILTER sources EXCLUDE REGEX ${other_platform})
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${unit})
    target_sources(${target} PRIVATE ${sources})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

if(STEPSCOPE_ENGINE)
  find_package(ZLIB REQUIRED)
  include(${STEPSCOPE_ENGINE}/engine.cmake)
  include(cmake/python.cmake)
  install(IMPORTED_RUNTIME_ARTIFACTS stepscope)
  install(DIRECTORY include/stepscope TYPE INCLUDE)
  return()
endif()

add_library(stepscope_internal INTERFACE)
target_include_directories(stepscope_internal INTERFACE src include)
target_compile_definitions(stepscope_internal INTERFACE STEPSCOPE_VERSION="${PROJECT_VERSION}")
target_compile_options(stepscope_internal INTERFACE -ffunction-sections)
target_link_libraries(stepscope_internal INTERFACE Threads::Threads)
if(STEPSCOPE_DEVELOP)
  target_compile_options(stepscope_internal INTERFACE
    -Wall -Wextra -Wconversion -Wno-missing-field-initializers -Werror
    # GCC 12 sees overlaps in std::string's own code, and takes a unit's files for headers.
    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-subobject-linkage>)
endif()

# A forged file can make any sum of its numbers overflow.
set(wrapping_integers -fwrapv -fno-sanitize=signed-integer-overflow)

# For all but the recorder's own path. -O3 would take much longer to compile.
set(less_optimised "$<$<CONFIG:Release>:-O2;-ftree-vectorize>")

# What the recorder and the reader share.
add_library(stepscope_storage STATIC)
stepscope_add_unit(stepscope_storage src/os src/secrets src/format src/journal src/trend)
target_link_libraries(stepscope_storage PUBLIC stepscope_internal)
target_compile_options(stepscope_storage PRIVATE ${wrapping_integers})

add_library(stepscope_probe STATIC)
target_link_libraries(stepscope_probe PUBLIC stepscope_storage ${CMAKE_DL_LIBS})
target_compile_options(stepscope_probe PRIVATE ${less_optimised})
include(cmake/nvidia.cmake)

# The recorder. One copy serves every language in a process, so it is always shared.
add_library(stepscope SHARED)
stepscope_add_unit(stepscope src/record)
set_source_files_properties(src/record/fast_path.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_library(stepscope::stepscope ALIAS stepscope)
set_target_properties(stepscope PROPERTIES SOVERSION 1)
target_include_directories(stepscope INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(stepscope PRIVATE stepscope_probe)
if(APPLE)
  target_link_options(stepscope PRIVATE LINKER:-dead_strip)
else()
  target_compile_options(stepscope PRIVATE -fno-plt)
  stepscope_self_contained(stepscope src/record/exports.map)
  target_link_options(stepscope PRIVATE LINKER:-z,nodelete)
  check_compiler_flag(CXX -mtls-dialect=gnu2 STEPSCOPE_HAS_TLS_DESCRIPTORS)
  if(STEPSCOPE_HAS_TLS_DESCRIPTORS)
    set_source_files_properties(src/record/fast_path.cpp PROPERTIES COMPILE_OPTIONS -mtls-dialect=gnu2)
  endif()
endif()

if(STEPSCOPE_PYTHON OR STEPSCOPE_DEVELOP)
  # What the reader and the vor layer share.
  add_library(stepscope_base STATIC)
  stepscope_add_unit(stepscope_base src/base src/compat/vor)
  target_link_libraries(stepscope_base PUBLIC stepscope_storage)
  target_compile_options(stepscope_base PRIVATE ${wrapping_integers} ${less_optimised})

  add_library(stepscope_reader STATIC)
  stepscope_add_unit(stepscope_reader src/read src/traces src/open)
  stepscope_add_unit(stepscope_reader src/tables src/export src/compat/neuralqx)
  stepscope_add_unit(stepscope_reader src/steptable src/analyze src/report)
  stepscope_add_unit(stepscope_reader src/diagnose src/ranks src/wording)
  stepscope_add_unit(stepscope_reader src/compare src/view)
  stepscope_add_unit(stepscope_reader src/model src/predict src/budget)
  find_package(ZLIB REQUIRED)
  target_link_libraries(stepscope_reader PUBLIC stepscope_base PRIVATE ZLIB::ZLIB)
  target_compile_options(stepscope_reader PRIVATE ${wrapping_integers} ${less_optimised})

  add_library(stepscope_watch STATIC)
  stepscope_add_unit(stepscope_watch src/watch)
  target_link_libraries(stepscope_watch PUBLIC stepscope_storage)
endif()

include(cmake/package.cmake)
if(STEPSCOPE_PYTHON)
  include(cmake/python.cmake)
endif()
if(STEPSCOPE_DEVELOP)
  add_subdirectory(examples/md)
endif()
if(STEPSCOPE_DEVELOP AND NOT APPLE)
  enable_testing()
  add_subdirectory(tests/doubles)
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/fuzz)
  add_subdirectory(bench)
  export(TARGETS stepscope stepscope_base stepscope_internal stepscope_probe stepscope_reader
    stepscope_storage stepscope_watch nvidia_headers FILE engine.cmake)
endif()
