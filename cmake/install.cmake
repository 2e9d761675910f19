# What `cmake --install` gives: the program and its modules, the library, and find_package(longskim).
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(longskim PROPERTIES INSTALL_RPATH $ORIGIN/${to_libraries})
install(TARGETS longskim)
foreach(module longskim_cuda longskim_mpi)
  if(TARGET ${module})
    set_target_properties(${module} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${module} DESTINATION ${CMAKE_INSTALL_LIBDIR})
  endif()
endforeach()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/longskim)
install(TARGETS longskim_library EXPORT longskim INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT longskim NAMESPACE longskim:: FILE longskim-config.cmake
        DESTINATION ${package_folder})
write_basic_package_version_file(longskim-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/longskim-config-version.cmake DESTINATION ${package_folder})
