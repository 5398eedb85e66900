# The host as a library, and the rest of what the Python package carries: the component `python`.

# The archive cannot go into a library. The system's copy may be one that miscompiles scripts.
find_file(LUAJIT_SHARED libluajit-5.1.so.2 NO_DEFAULT_PATH
  PATHS ${tools}/luajit-shared/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
find_library(ZLIB_SHARED libz.so.1)
if(NOT LUAJIT_SHARED OR NOT ZLIB_SHARED)
  set(advice "Run scripts/setup-python --build, or set LUAJIT_SHARED and ZLIB_SHARED.")
  if(SKBUILD)
    message(FATAL_ERROR "The Python package needs LuaJIT and zlib as shared libraries. ${advice}")
  endif()
  return()
endif()

add_library(ropelab_python MODULE src/host/library.c src/host/exchange.c)
target_link_libraries(ropelab_python PRIVATE ropelab_host ropelab_core ${LUAJIT_SHARED}
  ${MINIZIP_ARCHIVE} ${ZLIB_SHARED} OpenMP::OpenMP_C)
# Symbolic, so that it keeps to its own functions in a process that also has libropelab.so.
target_link_options(ropelab_python PRIVATE
  LINKER:--exclude-libs,ALL LINKER:--no-undefined LINKER:-z,nodelete LINKER:-Bsymbolic)
# An RPATH, unlike a RUNPATH, comes before any other LuaJIT on LD_LIBRARY_PATH.
target_link_options(ropelab_python PRIVATE LINKER:--disable-new-dtags)
set_target_properties(ropelab_python PROPERTIES OUTPUT_NAME ropelab_host INSTALL_RPATH $ORIGIN)
if(NOT SKBUILD)
  set_target_properties(ropelab_python PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

# The package's folder is laid out as an installed one, so lua/ropelab/base/paths.lua reads it alike.
set(in_package COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS ropelab_python DESTINATION ropelab/lib ${in_package})
install(FILES src/ropelab.h src/host/library.h DESTINATION ropelab/include ${in_package})
install(DIRECTORY docs DESTINATION ropelab/${share_dir} ${in_package})
install(FILES README.md DESTINATION ropelab/${share_dir} ${in_package})
install(DIRECTORY scripts DESTINATION ropelab/${share_dir} ${in_package} FILES_MATCHING
  PATTERN *.lua PATTERN *.cu PATTERN *.cuh PATTERN *.py PATTERN *.sbatch PATTERN cmake EXCLUDE)

file(REAL_PATH ${LUAJIT_SHARED} luajit_file)
install(FILES ${luajit_file} DESTINATION ropelab/lib RENAME libluajit-5.1.so.2 ${in_package})
if(OpenMP_gomp_LIBRARY) # loaded only on a machine that has none
  file(REAL_PATH ${OpenMP_gomp_LIBRARY} gomp_file)
  install(FILES ${gomp_file} DESTINATION ropelab/lib/spare RENAME libgomp.so.1 ${in_package})
  install(FILES /usr/share/doc/libgomp1/copyright
    DESTINATION ropelab/${share_dir}/licences RENAME libgomp OPTIONAL ${in_package})
endif()

if(SKBUILD) # these two take the default component
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME python)
  install_busted(ropelab/${share_dir}/lua ropelab/${private_lib_dir})
  install_licences(ropelab/${share_dir}/licences)
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME Unspecified)
endif()
