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

# scripts/setup unpacks a LuaJIT into the tools folder, and that one comes first.
set(tools $ENV{ROPELAB_TOOLS})
if(NOT tools)
  set(tools ${PROJECT_SOURCE_DIR}/.tools)
endif()
set(luajit_root ${tools}/luajit/usr)

# Finds LuaJIT, and sets `sound_luajit` to its archive if it passes the probe.
function(find_luajit)
  find_or_advise(path LUAJIT_INCLUDE_DIR LuaJIT luajit.h
    HINTS ${luajit_root}/include PATH_SUFFIXES luajit-2.1)
  find_or_advise(library LUAJIT_ARCHIVE LuaJIT libluajit-5.1.a
    HINTS ${luajit_root}/lib/${CMAKE_LIBRARY_ARCHITECTURE})
  if(NOT LUAJIT_ARCHIVE STREQUAL sound_luajit)
    try_run(status compiled SOURCES ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/luajit_probe.c NO_CACHE
      CMAKE_FLAGS -DINCLUDE_DIRECTORIES=${LUAJIT_INCLUDE_DIR}
      LINK_LIBRARIES ${LUAJIT_ARCHIVE} m ${CMAKE_DL_LIBS} COMPILE_OUTPUT_VARIABLE log)
    if(NOT compiled)
      message(FATAL_ERROR "A program does not link with ${LUAJIT_ARCHIVE}:\n${log}")
    elseif(status EQUAL 0)
      set(sound_luajit ${LUAJIT_ARCHIVE} CACHE INTERNAL "The archive that passed the probe")
    endif()
  endif()
endfunction()

find_luajit()
if(NOT LUAJIT_ARCHIVE STREQUAL sound_luajit AND EXISTS ${luajit_root})
  # A build folder that was configured before scripts/setup ran remembers the system's.
  message(WARNING "${LUAJIT_ARCHIVE} miscompiles scripts, so the one in ${luajit_root} is used.")
  unset(LUAJIT_INCLUDE_DIR CACHE)
  unset(LUAJIT_ARCHIVE CACHE)
  find_luajit()
endif()
if(NOT LUAJIT_ARCHIVE STREQUAL sound_luajit)
  message(FATAL_ERROR "${LUAJIT_ARCHIVE} miscompiles scripts. Run scripts/setup, or set "
    "LUAJIT_ARCHIVE and LUAJIT_INCLUDE_DIR to a LuaJIT from June 2022 or later.")
endif()

find_or_advise(library EDIT_ARCHIVE libedit-dev libedit.a)
find_or_advise(library TINFO_ARCHIVE libncurses-dev libtinfo.a)
find_or_advise(library BSD_ARCHIVE libbsd-dev libbsd.a)
find_or_advise(library MD_ARCHIVE libmd-dev libmd.a)
set(editor_archives ${EDIT_ARCHIVE} ${TINFO_ARCHIVE} ${BSD_ARCHIVE} ${MD_ARCHIVE})

find_or_advise(library MINIZIP_ARCHIVE libminizip-dev libminizip.a)
find_or_advise(library ZLIB_ARCHIVE zlib1g-dev libz.a)
set(zip_archives ${MINIZIP_ARCHIVE} ${ZLIB_ARCHIVE})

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
  foreach(package libedit-dev libncurses-dev libbsd-dev libmd-dev libminizip-dev zlib1g-dev
      lua-argparse lua-dkjson lua-busted lua-cliargs lua-filesystem lua-luassert lua-mediator
      lua-penlight lua-say lua-system lua-term)
    install(FILES /usr/share/doc/${package}/copyright
      DESTINATION ${destination} RENAME ${package} OPTIONAL)
  endforeach()
  file(GLOB notices ${LUAJIT_INCLUDE_DIR}/../../share/doc/libluajit*-dev/copyright)
  install(FILES ${notices} DESTINATION ${destination}/luajit)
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
