-- Stands in for the functions that a file calls and nothing defines. A file from a larger project
-- has many, and most launchers never reach them. So it loads, and such a call is an error.
local loader = require "ropelab.kernel.loader"
local symbols = require "ropelab.kernel.symbols"
local validate = require "ropelab.base.validate"

local stubs = {}

-- Makes the linker list what is undefined, and carry on.
stubs.FLAG = "-Xlinker=-z,defs,--warn-unresolved-symbols,--no-demangle"

local HEAD = [[
#include <stdio.h>
#include <stdlib.h>
extern "C" void rl_host_launcher_leave(const char *reason);
static void leave(const char *reason) {
    rl_host_launcher_leave(reason);
    fprintf(stderr, "ropelab: outside a launcher's own thread, %s\n", reason);
    abort();
}
]]

local STUB = [[
__attribute__((visibility("hidden"))) void ropelab_stub_%d() __asm__("%s");
void ropelab_stub_%d() {
    leave("it calls %s, which nothing defines; add its library to libraries");
}
]]

---@param log string the linker's, under `stubs.FLAG`
---@return table<string, true> # the symbols that neither the libraries nor this process define
function stubs.undefined(log)
  local found = {}
  for symbol in log:gmatch "undefined reference to [`']([%w_]+)'" do
    found[symbol] = not loader.find(nil, symbol) or nil
  end
  return found
end

---@param log string the linker's, under `stubs.FLAG`
---@return string # without its warnings of undefined symbols
function stubs.other_messages(log)
  return (
    log:gsub("[^\n]*: in function `[^\n]*\n", ""):gsub("[^\n]*undefined reference[^\n]*\n", "")
  )
end

---@param functions table<string, true> by symbol
---@return string # C++ that defines them
function stubs.text(functions)
  local parts = { HEAD }
  for i, symbol in ipairs(validate.sorted_keys(functions)) do
    parts[i + 1] = STUB:format(i, symbol, i, (symbols.describe(symbol).name:gsub('["\\]', "")))
  end
  return table.concat(parts)
end

return stubs
