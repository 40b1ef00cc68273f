add_executable(bench_native native.cpp)
target_link_libraries(bench_native PRIVATE stepscope::stepscope stepscope_internal)

add_executable(many_ranks many_ranks.cpp)
target_link_libraries(many_ranks PRIVATE stepscope_storage)

if(STEPSCOPE_PYTHON)
  Python_add_library(empty_context MODULE empty_context.cpp)
endif()
