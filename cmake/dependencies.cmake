# Every library comes from the distribution. A missing one prints the line that installs it.

set(missing_packages "")

macro(find_cmake_package name apt_package)
  find_package(${name} QUIET)
  if(NOT ${name}_FOUND)
    list(APPEND missing_packages ${apt_package})
  endif()
endmacro()

# Defines the target PkgConfig::<name>.
macro(find_pkg_config name apt_package)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(${name} QUIET IMPORTED_TARGET ${ARGN})
  endif()
  if(NOT ${name}_FOUND)
    list(APPEND missing_packages ${apt_package})
  endif()
endmacro()

find_package(Threads REQUIRED)
find_cmake_package(PkgConfig pkg-config)
find_cmake_package(fmt libfmt-dev)
find_cmake_package(nlohmann_json nlohmann-json3-dev)
find_cmake_package(CLI11 libcli11-dev)
find_pkg_config(icu libicu-dev icu-uc icu-i18n)
find_pkg_config(curl libcurl4-openssl-dev libcurl)
find_pkg_config(crypto libssl-dev libcrypto)
find_pkg_config(git2 libgit2-dev libgit2)
find_pkg_config(edit libedit-dev libedit)
find_pkg_config(hwloc libhwloc-dev hwloc)
find_pkg_config(xxhash libxxhash-dev libxxhash)
find_cmake_package(Boost libboost-dev)
if(LONGSKIM_TESTS)
  find_cmake_package(GTest libgmock-dev)
  find_cmake_package(benchmark libbenchmark-dev)
endif()

if(missing_packages)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "Libraries are missing. Install them with:\n"
                      "  sudo apt-get install ${missing_packages}")
endif()
