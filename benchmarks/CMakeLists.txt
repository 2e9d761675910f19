add_executable(decode_bandwidth decode_bandwidth.cc)
target_link_libraries(decode_bandwidth PRIVATE longskim_engine)

add_executable(cache_restore cache_restore.cc)
target_link_libraries(cache_restore PRIVATE longskim_analysis)

file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cc)
list(FILTER kernel_sources EXCLUDE REGEX /on_.pu.cc$)
add_library(kernel_benchmarks OBJECT ${kernel_sources})
target_link_libraries(kernel_benchmarks PUBLIC longskim_kernels benchmark::benchmark)
foreach(device cpu gpu)
  add_executable(${device}_kernels kernels/on_${device}.cc)
  target_link_libraries(${device}_kernels PRIVATE kernel_benchmarks)
endforeach()

add_executable(gpu_slices gpu_slices/main.cc gpu_slices/traffic.cc)
target_link_libraries(gpu_slices PRIVATE longskim_analysis)

add_executable(disk_streaming disk_streaming.cc)
target_link_libraries(disk_streaming PRIVATE longskim_analysis)
