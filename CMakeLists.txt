cmake_minimum_required(VERSION 3.22)
project(longskim VERSION 0.1.0 LANGUAGES CXX)

option(LONGSKIM_TESTS "Build the tests and benchmarks" ON)
option(LONGSKIM_EMULATOR "Test the CUDA kernels on an emulator" OFF)
option(LONGSKIM_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_BUILD_RPATH $ORIGIN)  # where the CUDA and MPI modules lie
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# A compiler that fused a*b+c in one loop and not in another would break "same tokens, same bits".
set(cxx_flags -ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow
    -Wno-missing-field-initializers -Wno-sign-compare $<$<BOOL:${LONGSKIM_WERROR}>:-Werror>)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${cxx_flags}>")

# With CMAKE_UNITY_BUILD, all sources of a target are compiled as one file. Most of the time goes to
# library headers, so that is several times faster. The Makefile asks for it unless UNITY=OFF.
# Private names then meet. Where two clash, rename one, or give its file a namespace.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
if(CMAKE_UNITY_BUILD)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>)  # takes sources for headers
endif()

include(cmake/dependencies.cmake)
include(cmake/cuda.cmake)
include(cmake/mpi.cmake)
add_subdirectory(src)
if(SKBUILD OR Python_EXECUTABLE)
  add_subdirectory(python)
endif()
if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()
if(LONGSKIM_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks EXCLUDE_FROM_ALL)
endif()
