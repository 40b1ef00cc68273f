# Every build compiles it, and one with libFuzzer's instrumentation links it.
add_library(fuzz_target OBJECT readers.cpp)
target_compile_options(fuzz_target PRIVATE -O1)
target_link_libraries(fuzz_target PUBLIC stepscope_reader)
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzz_readers)
  target_link_libraries(fuzz_readers PRIVATE fuzz_target)
  target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer)
endif()
