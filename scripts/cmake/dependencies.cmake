# Finds what scripts/setup installs. Executables link archives, so that they run on a bare machine.

# Runs a find command, and stops with advice when it finds nothing.
function(find_or_advise kind variable package)
  cmake_language(CALL find_${kind} ${variable} ${ARGN})
  if(NOT ${variable})
    message(FATAL_ERROR "${package} is missing. Run scripts/setup, or set ${variable}.")
  endif()
endfunction()

set(openmp_runtime OpenMP::OpenMP_C)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libgomp.a
    OUTPUT_VARIABLE gomp_archive OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(IS_ABSOLUTE "${gomp_archive}")
    set(openmp_runtime ${gomp_archive})
  endif()
endif()

find_or_advise(path LUAJIT_INCLUDE_DIR libluajit-5.1-dev luajit.h PATH_SUFFIXES luajit-2.1)
find_or_advise(library LUAJIT_ARCHIVE libluajit-5.1-dev libluajit-5.1.a)

find_or_advise(library EDIT_ARCHIVE libedit-dev libedit.a)
find_or_advise(library TINFO_ARCHIVE libncurses-dev libtinfo.a)
find_or_advise(library BSD_ARCHIVE libbsd-dev libbsd.a)
find_or_advise(library MD_ARCHIVE libmd-dev libmd.a)
set(editor_archives ${EDIT_ARCHIVE} ${TINFO_ARCHIVE} ${BSD_ARCHIVE} ${MD_ARCHIVE})

set(lua_folders /usr/local/share/lua/5.1 /usr/share/lua/5.1)
set(lua_c_folders
  /usr/local/lib/lua/5.1 /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/lua/5.1 /usr/lib/lua/5.1)
find_or_advise(file ARGPARSE_SOURCE lua-argparse argparse.lua PATHS ${lua_folders})
find_or_advise(file DKJSON_SOURCE lua-dkjson dkjson.lua PATHS ${lua_folders})
find_or_advise(path BUSTED_LUA_DIR lua-busted busted/runner.lua PATHS ${lua_folders})
find_or_advise(path BUSTED_C_DIR lua-busted system/core.so PATHS ${lua_c_folders})

# Installs the files behind `root/path`: Debian's are links that would dangle on another machine.
function(install_resolved root path destination)
  file(REAL_PATH ${root}/${path} target)
  cmake_path(GET path PARENT_PATH folder)
  cmake_path(GET path FILENAME name)
  if(IS_DIRECTORY ${target})
    file(GLOB children RELATIVE ${root} ${root}/${path}/*)
    foreach(child ${children})
      install_resolved(${root} ${child} ${destination})
    endforeach()
  elseif(EXISTS ${target})
    install(FILES ${target} DESTINATION ${destination}/${folder} RENAME ${name})
  endif()
endfunction()

# Installs the notices that must travel with the libraries that are linked in or installed alongside.
function(install_licences destination)
  foreach(package libluajit-5.1-dev libedit-dev libncurses-dev libbsd-dev libmd-dev lua-argparse
      lua-dkjson lua-busted lua-cliargs lua-filesystem lua-luassert lua-mediator lua-penlight lua-say
      lua-system lua-term)
    install(FILES /usr/share/doc/${package}/copyright
      DESTINATION ${destination} RENAME ${package} OPTIONAL)
  endforeach()
endfunction()

# Installs busted and everything that it requires.
function(install_busted lua_destination c_destination)
  foreach(module busted cliargs luassert mediator pl say system term)
    install_resolved(${BUSTED_LUA_DIR} ${module} ${lua_destination})
    install_resolved(${BUSTED_LUA_DIR} ${module}.lua ${lua_destination})
  endforeach()
  foreach(library lfs.so system/core.so term/core.so)
    install_resolved(${BUSTED_C_DIR} ${library} ${c_destination})
  endforeach()
endfunction()
