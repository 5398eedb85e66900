-- Reads and checks the options of rl.kernel and rl.library.
local cubin = require "ropelab.kernel.cubin"
local device = require "ropelab.base.device"
local errors = require "ropelab.base.errors"
local host = require "ropelab.host"
local inputs = require "ropelab.base.inputs"
local sources = require "ropelab.kernel.sources"
local validate = require "ropelab.base.validate"

local request = {}

local COMMON = { "name", "device" }
local FOR_SOURCE = { "arch", "options", "defines", "include_dirs" }
local APPLIES = {
  file = validate.set(COMMON, FOR_SOURCE, { "compiler" }),
  source = validate.set(COMMON, FOR_SOURCE, { "compiler" }),
  ptx = validate.set(COMMON, { "arch", "options", "signature" }),
  cubin = validate.set(COMMON, { "arch", "signature" }),
}
local COMPILERS = { nvcc = "nvcc", nvrtc = "nvrtc" }
local OPTIONS = validate.set(APPLIES, APPLIES.file, APPLIES.ptx)
local LIBRARY_OPTIONS =
  validate.set({ "file", "source", "device", "libraries", "functions" }, FOR_SOURCE)

-- Flags that would hide something from the cache, each with what to use in its place.
local RESERVED_FLAGS = {
  ["^%-I"] = "include_dirs",
  ["^%-%-include%-path"] = "include_dirs",
  ["^%-include"] = "#include",
  ["^%-%-pre%-include"] = "#include",
  ["^%-arch"] = "arch",
  ["^%-%-gpu%-"] = "arch",
}

---@param where string
---@param name string
---@param value any
---@return string
local function text(where, name, value)
  if type(value) ~= "string" or value == "" then
    validate.fail(where, name, "a string that is not empty", value)
  elseif value:find "^\255\254" or value:find "^\254\255" then
    errors.raise("%s: %s must be UTF-8, not UTF-16", where, name)
  elseif value:find "%z" then
    errors.raise("%s: %s must be text, but it has a zero byte", where, name)
  end
  return value
end

---@param where string
---@param name string
---@param list any
---@return string[] # a copy
local function texts(where, name, list)
  local copy = {}
  for i, value in ipairs(list == nil and {} or validate.list(where, name, list)) do
    copy[i] = text(where, ("%s[%d]"):format(name, i), value)
  end
  return copy
end

---@param where string
---@param name string
---@param value any
---@return string
local function macro_value(where, name, value)
  if type(value) == "boolean" then
    return value and "1" or "0"
  elseif type(value) == "number" and value * 0 == 0 then
    return ("%.17g"):format(value)
  elseif type(value) ~= "string" or value:find "[%z\n]" then
    validate.fail(where, "defines." .. name, "a finite number, a boolean or a line of text", value)
  end
  return value
end

---@param where string
---@param options table
---@return string[]
local function flags_of(where, options)
  local flags = texts(where, "options", options.options)
  for _, flag in ipairs(flags) do
    for pattern, better in pairs(RESERVED_FLAGS) do
      if flag:match("^%s*(.*)"):find(pattern) then
        errors.raise('%s: options cannot have "%s"; use %s', where, flag, better)
      end
    end
  end
  return flags
end

---@param where string
---@param defines any
---@return string
local function define_lines(where, defines)
  local lines = {}
  for _, name in ipairs(validate.sorted_keys(validate.type(where, "defines", defines, "table"))) do
    if not name:find "^[%a_][%w_]*$" then
      validate.fail(where, "each key of defines", "a macro's name", name)
    end
    lines[#lines + 1] = ("#define %s %s\n"):format(name, macro_value(where, name, defines[name]))
  end
  return table.concat(lines)
end

---@param where string
---@param options table
---@return "file"|"source"|"ptx"|"cubin"
local function kind_of(where, options)
  local given = {}
  for _, kind in ipairs(validate.sorted_keys(APPLIES)) do
    given[#given + 1] = options[kind] ~= nil and kind or nil
  end
  if #given ~= 1 then
    local got = #given == 0 and "none" or table.concat(given, " and ")
    errors.raise("%s: expected one of file, source, ptx and cubin, got %s", where, got)
  end
  for _, key in ipairs(validate.sorted_keys(options)) do
    if key ~= given[1] and not APPLIES[given[1]][key] then
      errors.raise("%s: %s does not go with %s", where, key, given[1])
    end
  end
  return given[1]
end

---@param where string
---@param kind string
---@param value any the code itself, or its path
---@return string code
---@return string? path
local function code_of(where, kind, value)
  validate.type(where, kind, value, "string")
  if kind == "cubin" and value:sub(1, #cubin.MAGIC) == cubin.MAGIC then
    return value
  elseif kind == "source" or kind == "ptx" and value:find "%.version%s" then
    return text(where, kind, value)
  end
  local code = sources.read(where, text(where, kind, value))
  return kind == "cubin" and code or text(where, "the contents of " .. value, code), value
end

---@param where string
---@param name any
---@return integer? # nil where none is asked for and there is none
local function gpu_of(where, name)
  if name == nil and device.cuda().gpus == 0 then
    return nil
  end
  local id = device.id(name == nil and "cuda" or name, where)
  if id < 0 then
    validate.fail(where, "device", "a GPU", name)
  end
  return id
end

---@param where string
---@param arch any
---@param gpu? integer
---@param ptx? string
---@return string # such as "sm_90"
local function arch_of(where, arch, gpu, ptx)
  if arch ~= nil then
    local number = tostring(arch):gsub("^sm_", ""):match "^%d%d%d?[af]?$"
    if not number then
      validate.fail(where, "arch", 'such as 90, "sm_90" or "sm_90a"', arch)
    end
    return "sm_" .. number
  end
  -- PTX for one architecture alone can be assembled for no other.
  local fixed = ptx and ptx:match "%.target%s+(sm_%d+a)"
  if not fixed and not gpu then
    local template = '%s: there is no GPU (%s); to compile without one, pass arch, such as "sm_90"'
    errors.raise(template, where, device.cuda().why_no_gpu)
  end
  return fixed or ("sm_" .. device.describe(device.name(gpu or 0)).arch)
end

---Reads the options that say how to compile.
---@param job table
---@param options table
local function read_flags(job, options)
  local where = job.where
  job.flags = flags_of(where, options)
  job.include_dirs = texts(where, "include_dirs", options.include_dirs)
  job.defines = options.defines == nil and "" or define_lines(where, options.defines)
  for i, folder in ipairs(job.include_dirs) do
    job.include_dirs[i] = host.real_path(folder .. "/.")
      or validate.fail(where, ("include_dirs[%d]"):format(i), "a folder that exists", folder)
  end
end

---Records the job's text among the run's inputs, and then readies it for the compilers.
---@param job table
local function note_text(job)
  if job.path then
    inputs.file(job.path, job.text)
  else
    inputs.kernel(job.name, job.text)
  end
  job.text = job.text:gsub("^\239\187\191", "") -- a byte-order mark, which only nvcc passes over
end

---@class ropelab.KernelRequest: ropelab.CompileJob
---@field kind "file"|"source"|"ptx"|"cubin"
---@field gpu? integer

---@param options any of rl.kernel
---@return ropelab.KernelRequest
function request.read(options)
  local where = "rl.kernel"
  options = validate.options(where, options, OPTIONS)
  local kind = kind_of(where, options)
  local job = { where = where, kind = kind, name = text(where, "name", options.name) }
  read_flags(job, options)
  job.text, job.path = code_of(where, kind, options[kind])
  note_text(job)
  if options.compiler ~= nil then
    job.compiler = validate.choice(where, "compiler", options.compiler, COMPILERS)
  end
  job.gpu = gpu_of(where, options.device)
  if kind ~= "cubin" or options.arch ~= nil then
    job.arch = arch_of(where, options.arch, job.gpu, kind == "ptx" and job.text or nil)
  end
  return job
end

---@param where string
---@param list any
---@return string[] # names, and absolute paths
local function libraries_of(where, list)
  local libraries = texts(where, "libraries", list)
  for i, given in ipairs(libraries) do
    libraries[i] = not given:find "/" and given or host.real_path(given) and sources.absolute(given)
    if not (libraries[i] or ""):find "^[%w_./+@=-]+$" then -- nvcc hands it to a shell
      local expected = 'a name such as "cublas", or a file whose path has no space or punctuation'
      validate.fail(where, ("libraries[%d]"):format(i), expected, given)
    end
  end
  return libraries
end

---@class ropelab.LibraryRequest: ropelab.LibraryJob
---@field kind "file"|"source"|"shared"

---@param options any of rl.library
---@return ropelab.LibraryRequest
function request.library(options)
  local where = "rl.library"
  options = validate.options(where, options, LIBRARY_OPTIONS)
  if (options.file == nil) == (options.source == nil) then
    errors.raise("%s: expected one of file and source", where)
  end
  local job =
    { where = where, name = "a library", kind = options.file ~= nil and "file" or "source" }
  job.path = options.file ~= nil and text(where, "file", options.file) or nil
  job.text = job.path and sources.read(where, job.path) or options.source
  job.gpu = gpu_of(where, options.device)
  if job.path and job.text:sub(1, #cubin.MAGIC) == cubin.MAGIC then
    for _, key in ipairs(validate.sorted_keys(options)) do
      if key ~= "file" and key ~= "device" then
        errors.raise("%s: %s does not go with a shared library", where, key)
      end
    end
    job.kind = "shared"
    note_text(job)
    return job
  end
  text(where, job.path and "the contents of " .. job.path or "source", job.text)
  note_text(job)
  read_flags(job, options)
  for _, flag in ipairs(job.flags) do
    if flag:find "^%-l" and not flag:find "^%-lineinfo" or flag:find "^%-%-library%f[=%z]" then
      errors.raise('%s: options cannot have "%s"; use libraries', where, flag)
    elseif flag:find "default%-stream" or flag:find "PER_THREAD_DEFAULT_STREAM" then
      errors.raise(
        '%s: options cannot have "%s"; the default stream becomes ropelab\'s',
        where,
        flag
      )
    end
  end
  job.libraries = libraries_of(where, options.libraries)
  job.functions = texts(where, "functions", options.functions)
  job.arch = arch_of(where, options.arch, job.gpu)
  return job
end

return request
