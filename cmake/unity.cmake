# With CMAKE_UNITY_BUILD, all sources of a target are compiled as one file. Most of the time goes to
# library headers, so that is several times faster. The Makefile asks for it unless UNITY=OFF.
#
# Private names then meet. Where two clash, rename one, or list its file here.
file(GLOB_RECURSE apart CONFIGURE_DEPENDS
     src/kernels/cuda/*.cu
     src/models/*.cc
     src/text/chat/formats/*.cc)

# A source's properties belong to the directory that builds it.
function(keep_apart directory)
  set_source_files_properties(${apart} DIRECTORY ${directory} PROPERTIES
                              SKIP_UNITY_BUILD_INCLUSION ON)
  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(child ${children})
    keep_apart(${child})
  endforeach()
endfunction()
keep_apart(${PROJECT_SOURCE_DIR})
