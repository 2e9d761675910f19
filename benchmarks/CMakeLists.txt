add_executable(decode_bandwidth decode_bandwidth.cc)
target_link_libraries(decode_bandwidth PRIVATE longskim_engine)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(decode_bandwidth PRIVATE -mavx2)
endif()

add_executable(cache_restore cache_restore.cc)
target_link_libraries(cache_restore PRIVATE longskim_analysis)

add_executable(disk_streaming disk_streaming.cc)
target_link_libraries(disk_streaming PRIVATE longskim_analysis)

file(GLOB gpu_sources CONFIGURE_DEPENDS gpu/*.cc)
add_executable(gpu_kernels ${gpu_sources})
target_link_libraries(gpu_kernels PRIVATE longskim_kernels benchmark::benchmark_main)

add_executable(gpu_slices gpu/slices/main.cc gpu/slices/traffic.cc)
target_link_libraries(gpu_slices PRIVATE longskim_analysis)
