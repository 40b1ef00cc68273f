find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# Two modules, so that a process that only records never loads the reader.
Python_add_library(_record MODULE WITH_SOABI)
stepscope_add_unit(_record src/python/record)
stepscope_add_unit(_record src/python/memory)
stepscope_add_unit(_record src/python/auto src/compat/stormlog src/modules/record.cpp)
set_source_files_properties(src/python/record/frame_layout.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(_record PRIVATE stepscope stepscope_watch)
target_compile_options(_record PRIVATE $<$<PLATFORM_ID:Linux>:-fno-plt>)
set_target_properties(_record PROPERTIES
  INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/${CMAKE_INSTALL_LIBDIR}")

nanobind_add_module(_read NB_SUPPRESS_WARNINGS NOSTRIP)
stepscope_add_unit(_read src/python/read src/compat/neuralqx/binding src/modules/read.cpp)
target_link_libraries(_read PRIVATE stepscope_reader)

Python_add_library(_vor MODULE WITH_SOABI src/record/problem.cpp
  src/python/record/context_manager.cpp src/python/record/support.cpp)
stepscope_add_unit(_vor src/compat/vor/binding)
target_link_libraries(_vor PRIVATE stepscope stepscope_base stepscope_probe)
target_compile_options(_vor PRIVATE $<$<PLATFORM_ID:Linux>:-fno-plt>)
get_target_property(recorder_path _record INSTALL_RPATH)
set_target_properties(_vor PROPERTIES INSTALL_RPATH "${recorder_path}")

foreach(module _record _read _vor)
  stepscope_self_contained(${module} src/python/exports.map)
endforeach()
install(TARGETS _record _read _vor LIBRARY DESTINATION .)
