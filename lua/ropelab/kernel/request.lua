-- Reads and checks the options of rl.kernel.
local cubin = require "ropelab.kernel.cubin"
local device = require "ropelab.base.device"
local errors = require "ropelab.base.errors"
local host = require "ropelab.host"
local inputs = require "ropelab.base.inputs"
local sources = require "ropelab.kernel.sources"
local validate = require "ropelab.base.validate"

local request = {}

local WHERE = "rl.kernel"
local COMMON = { "name", "device" }
local FOR_SOURCE = { "arch", "options", "defines", "include_dirs", "compiler" }
local APPLIES = {
  file = validate.set(COMMON, FOR_SOURCE),
  source = validate.set(COMMON, FOR_SOURCE),
  ptx = validate.set(COMMON, { "arch", "options", "signature" }),
  cubin = validate.set(COMMON, { "arch", "signature" }),
}
local COMPILERS = { nvcc = "nvcc", nvrtc = "nvrtc" }
local OPTIONS = validate.set(APPLIES, APPLIES.file, APPLIES.ptx)

-- Flags that would hide something from the cache, each with what to use in its place.
local RESERVED_FLAGS = {
  ["^%-I"] = "include_dirs",
  ["^%-%-include%-path"] = "include_dirs",
  ["^%-include"] = "#include",
  ["^%-%-pre%-include"] = "#include",
  ["^%-arch"] = "arch",
  ["^%-%-gpu%-"] = "arch",
}

---@param name string
---@param value any
---@return string
local function text(name, value)
  if type(value) ~= "string" or value == "" then
    validate.fail(WHERE, name, "a string that is not empty", value)
  elseif value:find "^\255\254" or value:find "^\254\255" then
    errors.raise("%s: %s must be UTF-8, not UTF-16", WHERE, name)
  elseif value:find "%z" then
    errors.raise("%s: %s must be text, but it has a zero byte", WHERE, name)
  end
  return value
end

---@param name string
---@param list any
---@return string[] # a copy
local function texts(name, list)
  local copy = {}
  for i, value in ipairs(list == nil and {} or validate.list(WHERE, name, list)) do
    copy[i] = text(("%s[%d]"):format(name, i), value)
  end
  return copy
end

---@param name string
---@param value any
---@return string
local function macro_value(name, value)
  if type(value) == "boolean" then
    return value and "1" or "0"
  elseif type(value) == "number" and value * 0 == 0 then
    return ("%.17g"):format(value)
  elseif type(value) ~= "string" or value:find "[%z\n]" then
    validate.fail(WHERE, "defines." .. name, "a finite number, a boolean or a line of text", value)
  end
  return value
end

---@param options table
---@return string[]
local function flags_of(options)
  local flags = texts("options", options.options)
  for _, flag in ipairs(flags) do
    for pattern, better in pairs(RESERVED_FLAGS) do
      if flag:match("^%s*(.*)"):find(pattern) then
        errors.raise('%s: options cannot have "%s"; use %s', WHERE, flag, better)
      end
    end
  end
  return flags
end

---@param defines any
---@return string
local function define_lines(defines)
  local lines = {}
  for _, name in ipairs(validate.sorted_keys(validate.type(WHERE, "defines", defines, "table"))) do
    if not name:find "^[%a_][%w_]*$" then
      validate.fail(WHERE, "each key of defines", "a macro's name", name)
    end
    lines[#lines + 1] = ("#define %s %s\n"):format(name, macro_value(name, defines[name]))
  end
  return table.concat(lines)
end

---@param options table
---@return "file"|"source"|"ptx"|"cubin"
local function kind_of(options)
  local given = {}
  for _, kind in ipairs(validate.sorted_keys(APPLIES)) do
    given[#given + 1] = options[kind] ~= nil and kind or nil
  end
  if #given ~= 1 then
    local got = #given == 0 and "none" or table.concat(given, " and ")
    errors.raise("%s: expected one of file, source, ptx and cubin, got %s", WHERE, got)
  end
  for _, key in ipairs(validate.sorted_keys(options)) do
    if key ~= given[1] and not APPLIES[given[1]][key] then
      errors.raise("%s: %s does not go with %s", WHERE, key, given[1])
    end
  end
  return given[1]
end

---@param kind string
---@param value any the code itself, or its path
---@return string code
---@return string? path
local function code_of(kind, value)
  validate.type(WHERE, kind, value, "string")
  if kind == "cubin" and value:sub(1, #cubin.MAGIC) == cubin.MAGIC then
    return value
  elseif kind == "source" or kind == "ptx" and value:find "%.version%s" then
    return text(kind, value)
  end
  local code = sources.read(WHERE, text(kind, value))
  return kind == "cubin" and code or text("the contents of " .. value, code), value
end

---@param name any
---@return integer? # nil where none is asked for and there is none
local function gpu_of(name)
  if name == nil and device.cuda().gpus == 0 then
    return nil
  end
  local id = device.id(name == nil and "cuda" or name, WHERE)
  if id < 0 then
    validate.fail(WHERE, "device", "a GPU", name)
  end
  return id
end

---@param arch any
---@param gpu? integer
---@param ptx? string
---@return string # such as "sm_90"
local function arch_of(arch, gpu, ptx)
  if arch ~= nil then
    local number = tostring(arch):gsub("^sm_", ""):match "^%d%d%d?[af]?$"
    if not number then
      validate.fail(WHERE, "arch", 'such as 90, "sm_90" or "sm_90a"', arch)
    end
    return "sm_" .. number
  end
  -- PTX for one architecture alone can be assembled for no other.
  local fixed = ptx and ptx:match "%.target%s+(sm_%d+a)"
  if not fixed and not gpu then
    local template = '%s: there is no GPU (%s); to compile without one, pass arch, such as "sm_90"'
    errors.raise(template, WHERE, device.cuda().why_no_gpu)
  end
  return fixed or ("sm_" .. device.describe(device.name(gpu or 0)).arch)
end

---@class ropelab.KernelRequest: ropelab.CompileJob
---@field kind "file"|"source"|"ptx"|"cubin"
---@field gpu? integer

---@param options any
---@return ropelab.KernelRequest
function request.read(options)
  options = validate.options(WHERE, options, OPTIONS)
  local kind = kind_of(options)
  local job = { where = WHERE, kind = kind, name = text("name", options.name) }
  job.flags, job.include_dirs = flags_of(options), texts("include_dirs", options.include_dirs)
  job.defines = options.defines == nil and "" or define_lines(options.defines)
  for i, folder in ipairs(job.include_dirs) do
    job.include_dirs[i] = host.real_path(folder .. "/.")
      or validate.fail(WHERE, ("include_dirs[%d]"):format(i), "a folder that exists", folder)
  end
  job.text, job.path = code_of(kind, options[kind])
  if job.path then
    inputs.file(job.path, job.text)
  else
    inputs.kernel(job.name, job.text)
  end
  job.text = job.text:gsub("^\239\187\191", "") -- a byte-order mark, which only nvcc passes over
  if options.compiler ~= nil then
    job.compiler = validate.choice(WHERE, "compiler", options.compiler, COMPILERS)
  end
  job.gpu = gpu_of(options.device)
  if kind ~= "cubin" or options.arch ~= nil then
    job.arch = arch_of(options.arch, job.gpu, kind == "ptx" and job.text or nil)
  end
  return job
end

return request
