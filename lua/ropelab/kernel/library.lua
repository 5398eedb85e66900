-- Users' host functions: built from a CUDA file or loaded from a shared library, and called.
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local host = require "ropelab.host"
local launcher = require "ropelab.kernel.launcher"
local link = require "ropelab.kernel.link"
local loader = require "ropelab.kernel.loader"
local native = require "ropelab.base.native"
local request = require "ropelab.kernel.request"
local signature = require "ropelab.kernel.signature"
local sources = require "ropelab.kernel.sources"
local symbols = require "ropelab.kernel.symbols"
local validate = require "ropelab.base.validate"

local library = {}

---@class ropelab.LibraryOptions
---@field file? string the path of CUDA source, or of a shared library
---@field source? string CUDA source
---@field libraries? string[] to link with: names such as "cublas", or paths
---@field functions? string[] those that the file does not export: static, inline or templates
---@field defines? table<string, number|string|boolean> macros
---@field include_dirs? string[] where headers are, other than beside the file that includes them
---@field options? string[] flags for nvcc
---@field arch? integer|string such as 90 or "sm_90a"; the GPU's by default
---@field device? string the GPU that its launchers use

---@class ropelab.GetOptions
---@field signature? string[] for a shared library's function, such as `{ "f32*", "stream" }`
---@field returns? string the type of the result, for a function of a shared library
---@field strided? boolean allows tensors that are not contiguous

---@class ropelab.Library
---@field package _what string
---@field package _handle ffi.cdata*
---@field package _gpu? integer
---@field package _is_built boolean by ropelab, which then knows every signature
---@field package _functions table<string, any> by symbol
---@field package _pointers table<string, string> the variable for each name in `functions`
local Library = { __name = "library" }
Library.__index = Library

local GET_OPTIONS = validate.set { "signature", "returns", "strided" }
local UNEXPORTED = "\nlist a static or inline function, or a template's instance, in functions; "
  .. "a kernel is for rl.kernel"

---@param job ropelab.LibraryRequest
---@return ropelab.Library
local function build(job)
  local code, found = link.library(job)
  local what, functions, pointers = job.path or "the source", {}, {}
  for i, name in ipairs(job.functions) do
    pointers[name] = link.pointer_to(i)
    functions[name] = found[pointers[name]]
      or errors.raise('%s: functions[%d], "%s", is not a function', job.where, i, name)
    found[pointers[name]] = nil
  end
  for symbol, described in pairs(found) do
    local name = symbols.describe(symbol).name
    local is_foreign = name == "main" or name:find "^std::" or name:find "^__"
    functions[symbol] = functions[symbol] or not is_foreign and described or nil
  end
  if job.gpu then -- a static object may use CUDA as the library loads
    native.check(native.C.rl_device_stream(job.gpu, ffi.new "void *[1]"), job.where)
  end
  local handle = loader.from_code(job.where, what, code)
  return {
    _what = what,
    _handle = handle,
    _is_built = true,
    _functions = functions,
    _pointers = pointers,
  }
end

---Builds a CUDA file, or loads a shared library. Files are read at each call, so calling it again
---after an edit gives the new code. A `main` is not run.
---@param options ropelab.LibraryOptions
---@return ropelab.Library
function library.new(options)
  local job = request.library(options)
  local made
  if job.kind == "shared" then
    local path = sources.absolute(job.path)
    local handle = loader.from_file(job.where, path, host.fingerprint(job.text))
    local functions = link.exports(job.where, path, "[TWi]")
    made = {
      _what = job.path,
      _handle = handle,
      _is_built = false,
      _functions = functions,
      _pointers = {},
    }
  else
    made = build(job)
  end
  made._gpu = job.gpu
  return setmetatable(made, Library)
end

---@param where string
---@param symbol string of a shared library's function
---@param options ropelab.GetOptions
---@return ropelab.HostFunction
local function describe_export(where, symbol, options)
  local entry, parameters, result = symbols.describe(symbol), {}, nil
  if options.returns ~= nil and options.returns ~= "void" then
    result = signature.from_text(where, "returns", options.returns)
    if not result.pointer and result.type:find "^b?f" and result.size < 4 then
      validate.fail(where, "returns", "an integer, f32, f64, bool or a pointer", options.returns)
    end
  end
  if options.signature ~= nil then
    parameters = signature.from_list(where, options.signature, true)
    if entry.types and #entry.types ~= #parameters then
      local template = "%s: signature lists %d parameters, but %s has %d"
      errors.raise(template, where, #parameters, entry.name, #entry.types)
    end
    return { parameters = parameters, result = result }
  end
  local advice = '; give a signature, such as { "f32*", "i32", "stream" }'
  for i, ctype in ipairs(entry.types or {}) do
    parameters[i] = signature.from_c_type(ctype)
    if
      not parameters[i].pointer and (parameters[i].type == "struct" or parameters[i].lanes > 1)
    then
      return { refusal = ("its symbol does not tell what %s is%s"):format(ctype, advice) }
    end
  end
  local refusal = not entry.types and "its symbol does not tell its parameters" .. advice or nil
  return { parameters = parameters, result = result, refusal = refusal }
end

---@param where string
---@param self ropelab.Library
---@param name any
---@param options any
---@return ropelab.LauncherSpec
local function look_up(where, self, name, options)
  if getmetatable(self) ~= Library then
    validate.fail(where, "self", "a library (call methods with a colon)", self)
  end
  validate.type(where, "name", name, "string")
  options = validate.options(where, options, GET_OPTIONS)
  if self._is_built and (options.signature ~= nil or options.returns ~= nil) then
    errors.raise(
      "%s: signature and returns are for a shared library; a source tells its own",
      where
    )
  end
  local known = self._functions
  local symbol = symbols.find(where, "function", name, known, self._is_built and UNEXPORTED or nil)
  local described = self._is_built and known[symbol] or describe_export(where, symbol, options)
  local pointer = self._pointers[symbol]
  local address = loader.find(self._handle, pointer or symbol)
  if described.refusal or not address then
    errors.raise('%s: "%s" cannot be called: %s', where, name, described.refusal or "it is hidden")
  elseif #described.parameters > native.C.RL_MAX_ARGUMENTS then
    errors.raise("%s: a function can have at most %d parameters", where, native.C.RL_MAX_ARGUMENTS)
  end
  return {
    name = name,
    address = pointer and ffi.cast("void **", address)[0] or address,
    described = described,
    gpu = self._gpu,
    strided = validate.flag(where, "strided", options.strided),
  }
end

---A host function, which checks its arguments against its parameters. A tensor is passed as the
---address of its first element. A `cudaStream_t` may be left out, and is then ropelab's.
---@param name string with any namespace and template arguments
---@param options? ropelab.GetOptions
---@return function
function Library:get(name, options)
  return launcher.new(look_up("library:get", self, name, options))
end

---@param name string
---@param options? ropelab.GetOptions
---@return string # such as "sum(f32* x, i32 n) -> f32"
function Library:signature(name, options)
  local described = look_up("library:signature", self, name, options).described
  local result = described.result and " -> " .. signature.show_type(described.result) or ""
  return signature.show(name, described.parameters) .. result
end

---@return string
function Library:__tostring()
  return "library " .. self._what
end

return library
