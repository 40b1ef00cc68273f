add_executable(bench_native native.cpp)
target_link_libraries(bench_native PRIVATE stepscope::stepscope stepscope_internal)

add_executable(many_ranks many_ranks.cpp)
target_link_libraries(many_ranks PRIVATE stepscope_storage)

add_executable(long_run long_run.cpp)
target_link_libraries(long_run PRIVATE stepscope_storage)

add_executable(events_of_trace events_of_trace.cpp)
target_link_libraries(events_of_trace PRIVATE stepscope_reader)
target_compile_options(events_of_trace PRIVATE -O0)

if(STEPSCOPE_PYTHON)
  Python_add_library(empty_context MODULE empty_context.cpp)
endif()
