# Finds what scripts/setup installs. Executables link archives, so that they run on a bare machine.

# Runs a find command, and stops with advice when it finds nothing.
function(find_or_advise kind variable package)
  cmake_language(CALL find_${kind} ${variable} ${ARGN})
  if(NOT ${variable})
    message(FATAL_ERROR "${package} is missing. On Debian or Ubuntu, run scripts/setup. Elsewhere, "
      "install it or set ${variable}, or use the Python wheel or the release archive, which need no "
      "build: see docs/getting-started/setup.md.")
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
set(luajit_root ${tools}/luajit/usr)
# Without root, it unpacks the other packages there too.
set(unpacked ${tools}/system/usr)
if(EXISTS ${unpacked})
  list(APPEND CMAKE_SYSTEM_PREFIX_PATH ${unpacked})
  add_compile_options($<$<COMPILE_LANGUAGE:C>:-idirafter${unpacked}/include>)
endif()

# Finds LuaJIT, and sets `sound_luajit` to its archive if it passes the probe.
function(find_luajit)
  find_or_advise(path LUAJIT_INCLUDE_DIR LuaJIT luajit.h
    HINTS ${luajit_root}/include PATH_SUFFIXES luajit-2.1)
  find_or_advise(library LUAJIT_ARCHIVE LuaJIT libluajit-5.1.a
    HINTS ${luajit_root}/lib/${CMAKE_LIBRARY_ARCHITECTURE})
  if(NOT LUAJIT_ARCHIVE STREQUAL sound_luajit)
    unset(luajit_status CACHE)
    try_run(luajit_status luajit_links ${PROJECT_BINARY_DIR}
      ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/luajit_probe.c
      CMAKE_FLAGS -DINCLUDE_DIRECTORIES=${LUAJIT_INCLUDE_DIR}
      LINK_LIBRARIES ${LUAJIT_ARCHIVE} m ${CMAKE_DL_LIBS} COMPILE_OUTPUT_VARIABLE log)
    if(NOT luajit_links)
      message(FATAL_ERROR "A program does not link with ${LUAJIT_ARCHIVE}:\n${log}")
    elseif(luajit_status EQUAL 0)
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

file(GLOB newer ${tools}/newer/*/usr) # in place of packages that are too old
foreach(prefix ${newer} /usr/local /usr ${unpacked})
  list(APPEND lua_folders ${prefix}/share/lua/5.1)
  list(APPEND lua_c_folders ${prefix}/lib/${CMAKE_LIBRARY_ARCHITECTURE}/lua/5.1 ${prefix}/lib/lua/5.1)
endforeach()
find_or_advise(file ARGPARSE_SOURCE lua-argparse argparse.lua PATHS ${lua_folders})
find_or_advise(file DKJSON_SOURCE lua-dkjson dkjson.lua PATHS ${lua_folders})
find_or_advise(path BUSTED_LUA_DIR lua-busted busted/runner.lua PATHS ${lua_folders})
find_or_advise(path BUSTED_C_DIR lua-busted system/core.so PATHS ${lua_c_folders})

# LuaJIT searches the system's folders by itself. Unpacked modules go where installed ones would be.
function(link_modules source destination)
  file(GLOB modules RELATIVE ${source} ${source}/*)
  foreach(module ${modules})
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${destination})
    file(CREATE_LINK ${source}/${module} ${PROJECT_BINARY_DIR}/${destination}/${module} SYMBOLIC)
  endforeach()
endfunction()
foreach(prefix ${unpacked} ${newer})
  link_modules(${prefix}/share/lua/5.1 share/ropelab/lua)
  link_modules(${prefix}/lib/${CMAKE_LIBRARY_ARCHITECTURE}/lua/5.1 lib/ropelab)
endforeach()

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
    foreach(prefix ${unpacked} /usr ${newer})
      install(FILES ${prefix}/share/doc/${package}/copyright
        DESTINATION ${destination} RENAME ${package} OPTIONAL)
    endforeach()
  endforeach()
  file(GLOB notices ${LUAJIT_INCLUDE_DIR}/../../share/doc/libluajit*-dev/copyright)
  install(FILES ${notices} DESTINATION ${destination}/luajit)
endfunction()

# Installs the first of `path` that the further arguments, which are folders, hold.
function(install_first path destination)
  foreach(folder ${ARGN})
    if(EXISTS ${folder}/${path})
      install_resolved(${folder} ${path} ${destination})
      return()
    endif()
  endforeach()
endfunction()

# Installs busted and everything that it requires. Some may be the system's, and some unpacked.
function(install_busted lua_destination c_destination)
  foreach(module busted cliargs luassert mediator pl say system term)
    install_first(${module} ${lua_destination} ${BUSTED_LUA_DIR} ${lua_folders})
    install_first(${module}.lua ${lua_destination} ${BUSTED_LUA_DIR} ${lua_folders})
  endforeach()
  foreach(library lfs.so system/core.so term/core.so)
    install_first(${library} ${c_destination} ${BUSTED_C_DIR} ${lua_c_folders})
  endforeach()
endfunction()
