# The CUDA module's own sources, built for the host. The headers here hide the toolkit's, and those
# of src/kernels/cuda/instructions/.

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(cuda_emulator STATIC ${sources})
target_include_directories(cuda_emulator PUBLIC . ${PROJECT_SOURCE_DIR}/src
                           ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(cuda_emulator PUBLIC LONGSKIM_EMULATED)
target_compile_options(cuda_emulator PUBLIC -fno-strict-aliasing -Wno-unknown-pragmas PRIVATE -O2)
# Tests spend their time in these, which check for themselves the addresses that kernels give them.
set_source_files_properties(block.cc fiber.cc matrix.cc warp.cc warpgroup.cc PROPERTIES
                            COMPILE_OPTIONS "-O3;-fno-sanitize=all")

# A GPU faults on a misaligned address, so that is checked in every build.
set(check_alignment -fsanitize=alignment -fno-sanitize-recover=alignment)
target_compile_options(cuda_emulator INTERFACE -O1 ${check_alignment})
target_link_options(cuda_emulator INTERFACE ${check_alignment})

add_library(emulated_cuda MODULE ${cuda_sources})
set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)
target_link_libraries(emulated_cuda PRIVATE cuda_emulator fmt::fmt)
target_link_options(emulated_cuda PRIVATE LINKER:--no-undefined)
set_target_properties(emulated_cuda PROPERTIES OUTPUT_NAME longskim_cuda
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulated)
set_target_properties(cuda_emulator emulated_cuda PROPERTIES CXX_VISIBILITY_PRESET hidden
                      POSITION_INDEPENDENT_CODE ON)
