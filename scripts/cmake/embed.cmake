# Puts the Lua library's source text into the executable.

# Writes the module "ropelab.declarations": the text between the FFI marks of ropelab.h.
function(write_declarations output)
  set(header ${PROJECT_SOURCE_DIR}/src/ropelab.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} text)
  if(NOT text MATCHES "/\\* FFI BEGIN \\*/(.*)/\\* FFI END \\*/")
    message(FATAL_ERROR "${header} has lost its FFI marks")
  endif()
  set(declarations "${CMAKE_MATCH_1}")
  file(CONFIGURE OUTPUT ${output} CONTENT "return [==[@declarations@]==]\n" @ONLY)
endfunction()

# Adds a file to the caller's `texts`, `entries` and `files`. `path` names it in error messages.
macro(embed_module name path file)
  list(LENGTH files index)
  list(APPEND files ${file})
  string(APPEND texts "RL_EMBED(module_${index}, \"${file}\");\n")
  string(APPEND entries "    {\"${name}\", \"@[ropelab]/${path}\", module_${index}},\n")
endmacro()

# Writes the C file that defines rl_embedded_modules.
function(embed_lua_modules output)
  set(files "")
  set(root ${PROJECT_SOURCE_DIR}/lua/ropelab)
  file(GLOB_RECURSE paths CONFIGURE_DEPENDS RELATIVE ${root} ${root}/*.lua)
  foreach(path ${paths})
    string(REGEX REPLACE "(/init)?\\.lua$" "" name ropelab/${path})
    string(REPLACE "/" "." name ${name})
    embed_module(${name} ${path} ${root}/${path})
  endforeach()
  write_declarations(${PROJECT_BINARY_DIR}/declarations.lua)
  embed_module(ropelab.declarations declarations.lua ${PROJECT_BINARY_DIR}/declarations.lua)
  embed_module(argparse packages/argparse.lua ${ARGPARSE_SOURCE})
  embed_module(dkjson packages/dkjson.lua ${DKJSON_SOURCE})

  file(CONFIGURE OUTPUT ${output} @ONLY CONTENT [[
#include "host/embedded.h"

@texts@
const rl_embedded_module rl_embedded_modules[] = {
@entries@    {0},
};
]])
  set_source_files_properties(${output} PROPERTIES OBJECT_DEPENDS "${files}")
endfunction()
