# Their callers hold handles as `void*`, which is sound for a C interface.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)

# Stand-ins for drivers and tools, under the real ones' names.
function(add_double name file_name)
  add_library(double_${name} SHARED ${name}.cpp)
  set_target_properties(double_${name} PROPERTIES
    OUTPUT_NAME ${file_name} SOVERSION 1 CXX_VISIBILITY_PRESET default)
  target_compile_options(double_${name} PRIVATE -O1)
  target_link_libraries(double_${name} PRIVATE nvidia_headers stepscope_internal)
endfunction()

add_double(cuda cuda)
add_double(nvml nvidia-ml)
add_double(nvtx_tool nvtx_tool)
add_double(iokit iokit)
add_double(file_system file_system)
add_double(time_warp time_warp)
