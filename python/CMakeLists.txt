# Built by pip, or else where Python_EXECUTABLE names a Python that has nanobind. The package then
# lies in python/ of the build folder, ready to import.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS core.cc)
target_link_libraries(_core PRIVATE longskim_api)
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                                       ${CMAKE_CURRENT_BINARY_DIR}/longskim)
configure_file(longskim/__init__.py longskim/__init__.py COPYONLY)

if(SKBUILD)
  install(TARGETS _core longskim DESTINATION longskim)
endif()
