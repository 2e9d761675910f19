# The CUDA module's own sources, built for the host. The headers here hide the toolkit's, and those
# of src/kernels/cuda/instructions/.

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(cuda_emulator STATIC ${sources})
target_include_directories(cuda_emulator PUBLIC . ${PROJECT_SOURCE_DIR}/src
                           ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(cuda_emulator PUBLIC -fno-strict-aliasing -Wno-unknown-pragmas PRIVATE -O2)
# Tests spend their time in these, which check for themselves the addresses that kernels give them.
set_source_files_properties(block.cc fiber.cc matrix.cc warp.cc warpgroup.cc PROPERTIES
                            COMPILE_OPTIONS "-O3;-fno-sanitize=all")

# A GPU faults on a misaligned address, so that is checked in every build.
set(check_alignment -fsanitize=alignment -fno-sanitize-recover=alignment)
target_compile_options(cuda_emulator INTERFACE -O1 ${check_alignment})
target_link_options(cuda_emulator INTERFACE ${check_alignment})
set_target_properties(cuda_emulator PROPERTIES CXX_VISIBILITY_PRESET hidden
                      POSITION_INDEPENDENT_CODE ON)

# Programs load it in place of the real module when LD_LIBRARY_PATH names its folder.
function(add_emulated_module name folder)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE cuda_emulator fmt::fmt)
  target_link_options(${name} PRIVATE LINKER:--no-undefined)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME longskim_cuda CXX_VISIBILITY_PRESET hidden
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
endfunction()

add_emulated_module(emulated_cuda emulated ${cuda_sources})
set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)

file(GLOB sources CONFIGURE_DEPENDS checks/*.cc)
add_executable(emulator_test ${sources} ${PROJECT_SOURCE_DIR}/src/kernels/cuda/runtime.cc)
target_link_libraries(emulator_test PRIVATE cuda_emulator longskim_base GTest::gtest_main)
add_test(NAME Emulator COMMAND emulator_test --gtest_brief=1)

# Device 0 is a Hopper and 1 an Ampere. The arguments after their order are the command. Its cost
# makes ctest start it early.
function(add_emulated_test name folder devices)
  add_test(NAME Emulated.${name} COMMAND ${ARGN} --gtest_brief=1
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set(environment LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/${folder} CUDA_VISIBLE_DEVICES=${devices})
  set_tests_properties(Emulated.${name} PROPERTIES COST 100 ENVIRONMENT "${environment}")
endfunction()

add_emulated_test(OpsOnHopper emulated 0,1 cuda_ops_test)
add_emulated_test(OpsOnAmpere emulated 1,0 cuda_ops_test)
set(brief_checks *GpuGolden.Exact*:*Placement*:GpuCache*)
add_emulated_test(Models emulated 0,1 cuda_models_test --gtest_filter=${brief_checks})
add_emulated_test(ModelsInDepth emulated 0,1 cuda_models_test --gtest_filter=-${brief_checks})

if(CMAKE_CXX_FLAGS MATCHES -fsanitize=address)
  set(victim ${PROJECT_SOURCE_DIR}/src/kernels/cuda/delta_rule/stepwise.cu)
  set_source_files_properties(${victim} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/checks/plant.cmake)
  add_custom_command(OUTPUT planted.cc DEPENDS ${victim} ${script} COMMAND ${CMAKE_COMMAND}
                     -DSOURCE=${victim} -DTARGET=planted.cc -P ${script})
  add_emulated_module(planted_cuda planted planted.cc
                      "$<FILTER:$<TARGET_OBJECTS:emulated_cuda>,EXCLUDE,/stepwise.cu>")
  add_emulated_test(APlantedBugIsCaught planted 0 cuda_ops_test --gtest_filter=*DeltaRule*)
  set_tests_properties(Emulated.APlantedBugIsCaught PROPERTIES PASS_REGULAR_EXPRESSION
                       "AddressSanitizer: heap-buffer-overflow.*Stepwise")
endif()
