-- Builds a CUDA file, host code and all, into a shared library.
local compile = require "ropelab.kernel.compile"
local dwarf = require "ropelab.kernel.dwarf"
local errors = require "ropelab.base.errors"
local host = require "ropelab.host"
local json = require "ropelab.base.json"
local messages = require "ropelab.kernel.messages"
local nvcc = require "ropelab.kernel.nvcc"
local shim = require "ropelab.kernel.shim"
local sources = require "ropelab.kernel.sources"
local stubs = require "ropelab.kernel.stubs"
local tools = require "ropelab.kernel.tools"

local link = {}

---@class ropelab.LibraryJob: ropelab.CompileJob
---@field libraries string[] names, or absolute paths
---@field functions string[] those that the source would not export by itself
---@field gpu? integer

-- Without -fno-gnu-unique, the static variables of inline functions would outlive an edit.
local HOST_FLAGS = "-Xcompiler=-fPIC,-O2,-g,-fno-gnu-unique,-fno-var-tracking"
-- So that the linker can tell what runs as the library loads.
local SECTION_FLAGS = "-Xcompiler=-ffunction-sections,-fdata-sections"

---@param where string
---@param ... string a program of binutils, and its arguments
---@return string output
local function binutils(where, ...)
  local ok, output = tools.run { ... }
  if not ok then
    errors.raise("%s: %s", where, output:match "[^\n]*")
  end
  return output
end

---@param where string
---@param path string of a shared library
---@param kinds string a pattern for nm's letters
---@return table<string, true> # the symbols that it exports
function link.exports(where, path, kinds)
  local found = {}
  local listing = binutils(where, "nm", "--dynamic", "--defined-only", path)
  for symbol in listing:gmatch("%x " .. kinds .. " ([^@\n]+)") do
    found[symbol] = true
  end
  return found
end

---@param index integer in `functions`
---@return string # the variable that points to that function
function link.pointer_to(index)
  return "ropelab_function_" .. index
end

---@param job ropelab.LibraryJob
---@return string[]
local function library_flags(job)
  local toolkit, flags = tools.toolkit(job.where).folder, {}
  local folders = { toolkit .. "/lib64", toolkit .. "/lib" }
  for i, library in ipairs(job.libraries) do
    flags[i] = library:find "^/" and "-Xlinker=" .. library or "-l" .. library
    folders[#folders + 1] = library:match "^(/.*)/"
  end
  flags[#flags + 1] = "-L" .. toolkit .. "/lib" -- pip's nvcc looks only in lib64, which it lacks
  -- With -Bsymbolic its functions call each other, and not the executable's of the same name.
  flags[#flags + 1] = "-Xlinker=-Bsymbolic,--strip-debug,-rpath," .. table.concat(folders, ":")
  return flags
end

---@param job ropelab.LibraryJob
---@param folder string
---@param object string
---@param output string
local function link_with_stubs(job, folder, object, output)
  local text, wrap = shim.text(job.libraries)
  local start = { tools.require(job.where, "nvcc"), "-shared", nvcc.target(job.arch), stubs.FLAG }
  local files = { "-Xcompiler=-fPIC,-O1", object, tools.write(folder .. "/shim.cpp", text), wrap }

  ---@param ... string further arguments
  ---@return table<string, true> # the symbols that nothing defines
  local function run(...)
    local ok, log = tools.run(start, job.flags, files, { "-o", output, ... }, library_flags(job))
    if not ok then
      messages.fail(job, stubs.other_messages(log))
    end
    return stubs.undefined(log)
  end

  local undefined, called = run(), {}
  if next(undefined) then
    local relocations = binutils(job.where, "readelf", "--wide", "--relocs", output)
    for symbol in relocations:gmatch "_JUMP_SLOT +%x+ +([%w_]+)" do
      called[symbol] = undefined[symbol]
    end
  end
  if next(called) then
    -- A static initialiser cannot be abandoned, so what it needs is left to stop the load.
    local no_exports = tools.write(folder .. "/no_exports", "{ local: *; };")
    for symbol in pairs(run("-Xlinker=--gc-sections,--version-script=" .. no_exports)) do
      called[symbol] = nil
    end
    run(tools.write(folder .. "/stubs.cpp", stubs.text(called)))
  end
end

---@param job ropelab.LibraryJob
---@return { code: string, functions: string, log: string, manifest: string }
local function build(job)
  local lines, pointers = { '#line 1 "functions"' }, {}
  for i, name in ipairs(job.functions) do
    lines[i + 1] = ("auto *%s = &%s;"):format(link.pointer_to(i), name)
    pointers[link.pointer_to(i)] = name
  end
  return tools.with_folder(job.where, function(folder)
    local object, output = folder .. "/unit.o", folder .. "/unit.so"
    local flags = { "-c", nvcc.target(job.arch), HOST_FLAGS, SECTION_FLAGS, "-o", object }
    local manifest, log = nvcc.run(job, folder, "", table.concat(lines, "\n") .. "\n", flags)
    if not manifest then
      messages.fail(job, log)
    end
    link_with_stubs(job, folder, object, output)
    local listing = binutils(job.where, "readelf", "--debug-dump=info", object)
    local functions = dwarf.functions(listing, link.exports(job.where, output, "%a"), pointers)
    return {
      code = sources.read(job.where, output),
      functions = json.encode(functions),
      log = log,
      manifest = manifest .. sources.manifest(job.libraries),
    }
  end)
end

---@param job ropelab.LibraryJob
---@return string code
---@return table<string, ropelab.HostFunction> functions by symbol
function link.library(job)
  local libraries, functions = table.concat(job.libraries, "\0"), table.concat(job.functions, "\0")
  local own_code = shim.text(job.libraries) .. stubs.text {}
  local recipe = { "library", host.version, own_code, libraries, functions }
  local built, cached = compile.cached(job, recipe, build)
  local warnings = messages.warnings(built.log)
  if warnings ~= "" and not cached then
    errors.warn("%s: %s", job.where, warnings)
  end
  return built.code, json.decode(built.functions, job.where)
end

return link
