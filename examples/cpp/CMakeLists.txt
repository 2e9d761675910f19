cmake_minimum_required(VERSION 3.22)
project(ask LANGUAGES CXX)

find_package(longskim REQUIRED)
add_executable(ask ask.cc)
target_link_libraries(ask PRIVATE longskim::longskim)
