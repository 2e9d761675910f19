# Builds the CUDA module wherever a toolkit is found. The program loads it on demand.

option(LONGSKIM_CUDA "Build the CUDA module if a toolkit is found" ON)
set(LONGSKIM_CUDA_ARCHITECTURES "80;90" CACHE STRING
    "Compute capabilities to build for. Newer GPUs compile the first of them as they start")

file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/kernels/cuda/*.cc
     ${PROJECT_SOURCE_DIR}/src/kernels/cuda/*.cu)
list(APPEND cuda_sources ${PROJECT_SOURCE_DIR}/src/base/check.cc
     ${PROJECT_SOURCE_DIR}/src/base/stored_matrix.cc)

if(NOT LONGSKIM_CUDA)
  return()
endif()
find_package(CUDAToolkit 12.4 QUIET)
if(NOT CUDAToolkit_FOUND)
  message(STATUS "Found no CUDA toolkit of version 12.4 or later: building for the CPU only")
  return()
endif()

# CMake 3.22 knows neither nvcc's C++20 nor sm_90a, so both are spelled out.
set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
enable_language(CUDA)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_FLAGS_RELEASE "-O2")
list(GET LONGSKIM_CUDA_ARCHITECTURES 0 oldest)
set(nvcc_flags --expt-relaxed-constexpr -Xptxas=--warn-on-spills)
foreach(architecture ${LONGSKIM_CUDA_ARCHITECTURES})
  string(REGEX REPLACE "^90$" "90a" architecture ${architecture})
  list(APPEND nvcc_flags -gencode=arch=compute_${architecture},code=sm_${architecture})
endforeach()
if(NOT oldest EQUAL 90)  # code for sm_90a runs on nothing else
  list(APPEND nvcc_flags -gencode=arch=compute_${oldest},code=compute_${oldest})
endif()
if(LONGSKIM_WERROR)
  list(APPEND nvcc_flags --Werror=all-warnings)
endif()

add_library(longskim_cuda MODULE ${cuda_sources})
file(GLOB_RECURSE kernels ${PROJECT_SOURCE_DIR}/src/kernels/cuda/*.cu)
# Only CMake 3.31 and later would join these, which has not been tried with nvcc.
set_source_files_properties(${kernels} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(longskim_cuda PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(longskim_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_flags}>")
target_link_libraries(longskim_cuda PRIVATE fmt::fmt CUDA::cudart_static CUDA::cublasLt)
target_link_options(longskim_cuda PRIVATE LINKER:--no-undefined)
set_target_properties(longskim_cuda PROPERTIES CUDA_ARCHITECTURES OFF CUDA_STANDARD 20
                      CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
