include(GoogleTest)

add_library(test_support STATIC support/files.cc)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test_support PRIVATE LONGSKIM_ROOT="${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC longskim_base GTest::gmock GTest::gtest_main)

add_library(test_rig STATIC kernels/rig.cc)
target_link_libraries(test_rig PUBLIC longskim_kernels test_support)
target_compile_options(test_rig PRIVATE $<$<CONFIG:Release>:-O1>)

# One test program for each folder of src/ that has a namesake here.
foreach(folder base checkpoint text kernels state engine analysis)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  list(FILTER sources EXCLUDE REGEX /rig.cc$)
  if(sources)
    add_executable(${folder}_test ${sources})
    target_link_libraries(${folder}_test PRIVATE longskim_${folder} test_support)
    target_compile_options(${folder}_test PRIVATE $<$<CONFIG:Release>:-O1>)  # builds faster
    set_target_properties(${folder}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                    ${CMAKE_CURRENT_BINARY_DIR})
    gtest_discover_tests(${folder}_test DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
  endif()
endforeach()
target_link_libraries(kernels_test PRIVATE test_rig)
target_link_libraries(engine_test PRIVATE longskim_analysis)  # for synthetic checkpoints
add_executable(scripted_server server/scripted_server.cc)
target_link_libraries(scripted_server PRIVATE longskim_server)
add_subdirectory(fuzz)
if(LONGSKIM_EMULATOR)
  add_subdirectory(cuda)
  add_subdirectory(cuda/emulator)
else()
  add_subdirectory(cuda EXCLUDE_FROM_ALL)  # for `make gpu-check`
endif()

add_test(NAME InstructionSets.ShareOnlyTheirTables
         COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=$<TARGET_OBJECTS:longskim_kernels>"
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/kernels/only_tables_are_shared.cmake)
