# Builds the MPI module wherever an MPI is found. The program loads it only under a launcher.

option(LONGSKIM_MPI "Build the MPI module if an MPI is found" ON)
if(NOT LONGSKIM_MPI)
  return()
endif()
set(MPI_CXX_SKIP_MPICXX ON)  # only the C interface is used
find_package(MPI 3.0 QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  message(STATUS "Found no MPI (libopenmpi-dev): building for one machine only")
  return()
endif()

file(GLOB mpi_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cluster/mpi/*.cc)
add_library(longskim_mpi MODULE ${mpi_sources})
target_include_directories(longskim_mpi PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(longskim_mpi PRIVATE MPI::MPI_CXX Threads::Threads)
target_link_options(longskim_mpi PRIVATE LINKER:--no-undefined)
set_target_properties(longskim_mpi PROPERTIES CXX_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
