file(GLOB targets CONFIGURE_DEPENDS targets/*.cc)
add_library(fuzz_targets STATIC ${targets})
target_link_libraries(fuzz_targets PUBLIC longskim_analysis longskim_server test_support)
target_compile_options(fuzz_targets PRIVATE $<$<CONFIG:Release>:-O0>)  # builds faster

add_executable(corpus_test replay_test.cc)
target_link_libraries(corpus_test PRIVATE fuzz_targets)
set_target_properties(corpus_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
gtest_discover_tests(corpus_test DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

# For `make fuzz`. Only Clang has libFuzzer.
add_executable(fuzzer EXCLUDE_FROM_ALL main.cc)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
  # They parse nothing, and Clang takes minutes to instrument their unrolled loops.
  target_compile_options(longskim_kernels PRIVATE -fno-sanitize=fuzzer-no-link,undefined)
endif()
