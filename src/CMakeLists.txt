# The shared library and the Python module are made of the same objects as the program.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# One static library a folder, lowest first. Arguments after the name are what it links.
function(longskim_folder name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/src/(kernels/cuda|cluster/mpi)/")  # modules of their own
  if(NOT sources)
    add_library(longskim_${name} INTERFACE)
    target_link_libraries(longskim_${name} INTERFACE ${ARGN})
    return()
  endif()
  add_library(longskim_${name} STATIC ${sources})
  target_include_directories(longskim_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(longskim_${name} PUBLIC ${ARGN})
endfunction()

longskim_folder(base fmt::fmt nlohmann_json::nlohmann_json PkgConfig::curl PkgConfig::hwloc
                Threads::Threads)
longskim_folder(checkpoint longskim_base PkgConfig::crypto)
longskim_folder(text longskim_base PkgConfig::icu PkgConfig::git2 PkgConfig::crypto)
longskim_folder(kernels longskim_base ${CMAKE_DL_LIBS})
longskim_folder(state longskim_kernels)
longskim_folder(layers longskim_state)
longskim_folder(models longskim_layers)
longskim_folder(cluster longskim_layers)
longskim_folder(engine longskim_models longskim_cluster longskim_checkpoint longskim_text
                PkgConfig::xxhash)
target_compile_definitions(longskim_engine PRIVATE LONGSKIM_VERSION="${PROJECT_VERSION}")
longskim_folder(analysis longskim_engine)
longskim_folder(server longskim_engine Boost::headers)
target_compile_options(longskim_server PRIVATE $<$<CONFIG:Release>:-O1>)  # builds faster

longskim_folder(api longskim_analysis)
target_include_directories(longskim_api PUBLIC ${PROJECT_SOURCE_DIR}/include)

add_library(longskim_library SHARED $<TARGET_OBJECTS:longskim_api>)
target_link_libraries(longskim_library PRIVATE longskim_analysis)
target_link_options(longskim_library PRIVATE LINKER:--exclude-libs,ALL)
target_compile_features(longskim_library INTERFACE cxx_std_20)
set_target_properties(longskim_library PROPERTIES OUTPUT_NAME longskim EXPORT_NAME longskim
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION})

file(READ server/page.html page)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS server/page.html)
configure_file(server/page.cc.in page.cc @ONLY)
target_sources(longskim_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page.cc)

# Optimised even in a sanitizer build, since that is where tests spend their time.
target_compile_options(longskim_kernels PRIVATE $<IF:$<CONFIG:Release>,-O2,-O1>)

# The kernels of each instruction set. Nothing else is built for more than the base processor.
function(instruction_set file)
  set_source_files_properties(kernels/cpu/simd/${file}.cc PROPERTIES COMPILE_OPTIONS "${ARGN}")
endfunction()
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  if(CMAKE_CXX_FLAGS MATCHES -fsanitize)
    # These take minutes to instrument, which is in vain where they cannot run.
    include(CheckCXXSourceRuns)
    check_cxx_source_runs([[int main() { return !__builtin_cpu_supports("avx512vnni"); }]] RUNS_AVX512)
    if(NOT RUNS_AVX512)
      list(APPEND avx512 -fno-sanitize=all)
    endif()
  endif()
  instruction_set(avx2 ${avx2})
  instruction_set(avx512 ${avx512})
  instruction_set(avx512_bf16 ${avx512} -mavx512bf16)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  instruction_set(neon -march=armv8.2-a+dotprod)
endif()

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cc)
add_executable(longskim ${cli_sources})
target_link_libraries(longskim PRIVATE longskim_analysis longskim_server CLI11::CLI11 PkgConfig::edit)
if(TARGET longskim_mpi)
  add_dependencies(longskim longskim_mpi)
endif()
set_source_files_properties(cli/version.cc PROPERTIES COMPILE_DEFINITIONS
                            LONGSKIM_VERSION="${PROJECT_VERSION}")
