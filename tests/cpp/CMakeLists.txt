enable_language(C)
if(CMAKE_CROSSCOMPILING)
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)  # from Debian's package
else()
  find_package(GTest REQUIRED)
endif()
include(GoogleTest)

set(strict -Wall -Wextra -Wpedantic -Werror)

add_library(c_caller OBJECT c_caller.c)
set_target_properties(c_caller PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(c_caller PRIVATE ${strict})
target_link_libraries(c_caller PRIVATE stepscope::stepscope)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(cpp_tests support.cpp fake_loop.cpp device_loop.cpp ${sources})
set_target_properties(cpp_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 6)
target_compile_options(cpp_tests PRIVATE -O0)
target_link_libraries(cpp_tests PRIVATE
  c_caller stepscope::stepscope stepscope_reader stepscope_probe stepscope_watch GTest::gmock_main)
target_compile_definitions(cpp_tests PRIVATE
  CUDA_DOUBLE="$<TARGET_FILE:double_cuda>" IOKIT_DOUBLE="$<TARGET_FILE:double_iokit>")
add_dependencies(cpp_tests double_cuda double_iokit)
gtest_discover_tests(cpp_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)

foreach(build enabled disabled)
  add_executable(header_${build} header_check.cpp)
  set_target_properties(header_${build} PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
  # Unoptimised, so that a call into the library is not removed before the linker sees it.
  target_compile_options(header_${build} PRIVATE ${strict} -O0)
  add_test(NAME Header.${build} COMMAND header_${build})
  set_tests_properties(Header.${build} PROPERTIES ENVIRONMENT STEPSCOPE_RECORD=)
endforeach()
target_link_libraries(header_enabled PRIVATE stepscope::stepscope)
target_include_directories(header_disabled PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(header_disabled PRIVATE STEPSCOPE_DISABLE)
