add_executable(bench_native native.cpp)
target_link_libraries(bench_native PRIVATE stepscope::stepscope stepscope_internal)

if(STEPSCOPE_PYTHON)
  Python_add_library(empty_context MODULE empty_context.cpp)
endif()
