# These programs run on whichever CUDA module the loader finds: the real one, or the emulated one.
file(GLOB sources CONFIGURE_DEPENDS ops/*.cc)
add_executable(cuda_ops_test on_gpu.cc ${sources})
target_link_libraries(cuda_ops_test PRIVATE test_rig)
target_compile_options(cuda_ops_test PRIVATE $<$<CONFIG:Release>:-O1>)

file(GLOB sources CONFIGURE_DEPENDS models/*.cc)
add_executable(cuda_models_test on_gpu.cc ${sources})
target_link_libraries(cuda_models_test PRIVATE longskim_analysis test_rig)
target_compile_options(cuda_models_test PRIVATE $<$<CONFIG:Release>:-O1>)
