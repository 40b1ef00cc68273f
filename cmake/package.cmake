# Installs the recorder for find_package(stepscope).
include(CMakePackageConfigHelpers)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/stepscope)
# A wheel cannot hold links.
if(SKBUILD)
  set(link_option NAMELINK_SKIP)
endif()
install(TARGETS stepscope EXPORT stepscope LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} ${link_option})
install(DIRECTORY include/stepscope DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT stepscope NAMESPACE stepscope:: FILE stepscope-config.cmake
  DESTINATION ${package_directory})
write_basic_package_version_file(stepscope-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/stepscope-config-version.cmake DESTINATION ${package_directory})
