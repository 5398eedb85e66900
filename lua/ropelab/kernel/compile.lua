-- Turns CUDA source or PTX into a cubin, through the cache.
local cache = require "ropelab.kernel.cache"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local finally = require "ropelab.base.finally"
local headers = require "ropelab.kernel.headers"
local host = require "ropelab.host"
local native = require "ropelab.base.native"
local sources = require "ropelab.kernel.sources"

local C = native.C

---@class ropelab.Program
---@field cubin string
---@field ptx string empty where there is none, as are the next
---@field log string the compiler's messages
---@field probe string the symbol that spells out the parameters
---@field symbol string the kernel's name in the code

---@class ropelab.CompileJob
---@field where string
---@field text string
---@field path? string the file that holds the text
---@field name string the kernel's
---@field arch string such as "sm_90"
---@field flags string[]
---@field defines string lines of `#define`
---@field include_dirs string[]

local compile = {}

-- From here on NVRTC has a cache of its own, and a hit there would leave out the spill counts.
local NVRTC_WITH_CACHE = 12090

---@param where string
---@return { toolkit: string, identity: string, version: integer }
local function compiler(where)
  ---@type any
  local info = ffi.new "rl_compiler_info"
  native.check(C.rl_compiler_describe(info), where)
  return {
    toolkit = ffi.string(info.toolkit),
    identity = ffi.string(info.identity),
    version = info.version,
  }
end

---The log without the assembler's statistics, and with places written as `file:line:`.
---@param log string
---@return string
function compile.messages(log)
  local text = ("\n" .. log)
    :gsub("\nptxas info[^\n]*", "")
    :gsub("\n[ptxas. ]+%d+ bytes stack[^\n]*", "")
  return (text:gsub("\n(%S[^\n]-)%((%d+)%): ", "\n%1:%2: "):gsub("^%s+", ""):gsub("%s+$", ""))
end

---@param job ropelab.CompileJob
---@param log string
local function fail(job, log)
  local messages = compile.messages(log)
  local first_place = messages:match "([^\n]*): [%a ]*error" or ""
  if first_place:find "^__nv_name_map" then
    local template = '%s: name "%s" must be one __global__ function of %s, with any template '
      .. "arguments: %s"
    local reason = messages:match "error: ([^\n]*)" or messages
    errors.raise(template, job.where, job.name, job.path or "the source", reason)
  end
  messages = messages:gsub("\n__nv_name_map.*", "") -- these follow from the errors before them
  errors.raise("%s: %s does not compile:\n%s", job.where, job.path or "the source", messages)
end

---@param list string[] which must outlive the result
---@return any
local function c_strings(list)
  return ffi.new("const char *[?]", #list, list)
end

---@param job ropelab.CompileJob
---@param flags string[]
---@return ropelab.Program
local function run_nvrtc(job, flags)
  local names, texts = headers.all(job.defines)
  -- This table keeps alive what the struct points to.
  local fields = {
    strings = { flags, names, texts },
    text = job.text,
    name = job.path or "source",
    options = c_strings(flags),
    option_count = #flags,
    header_names = c_strings(names),
    header_texts = c_strings(texts),
    header_count = #names,
    expressions = { "&" .. job.name, headers.probe(job.name) },
  }
  ---@type any
  local program = ffi.new "rl_program"
  return finally(function()
    local status = C.rl_program_compile(program, ffi.new("rl_source", fields))
    local log = program.log ~= nil and ffi.string(program.log) or ""
    if status ~= 0 and compile.messages(log) ~= "" then
      fail(job, log)
    end
    native.check(status, job.where)
    return {
      cubin = ffi.string(program.cubin, program.cubin_bytes),
      ptx = ffi.string(program.ptx),
      log = log,
      symbol = ffi.string(program.symbols[0]),
      probe = ffi.string(program.symbols[1]),
    }
  end, function()
    C.rl_program_release(program)
  end)
end

---@param job ropelab.CompileJob
---@param toolkit { toolkit: string, version: integer }
---@return string[]
local function nvrtc_flags(job, toolkit)
  local flags = { "-arch=" .. job.arch, "-lineinfo", "-Xptxas=-v", "-include=" .. headers.PRELUDE }
  flags[#flags + 1] = toolkit.version >= NVRTC_WITH_CACHE and "--no-cache" or nil
  for _, flag in ipairs(job.flags) do
    flags[#flags + 1] = flag
  end
  for _, folder in ipairs(job.include_dirs) do
    flags[#flags + 1] = "-I" .. folder
  end
  flags[#flags + 1] = "-I" .. toolkit.toolkit .. "/include"
  flags[#flags + 1] = "-I" .. toolkit.toolkit .. "/include/cccl"
  return flags
end

---@param job ropelab.CompileJob
---@return ropelab.Program
---@return boolean cached
---@return string[] texts the source and its headers
function compile.source(job)
  local toolkit = compiler(job.where)
  local flags = nvrtc_flags(job, toolkit)
  local folder = sources.folder_of(job.path or "")

  ---@return string? key nil where the headers cannot all be known
  ---@return string[] texts
  local function survey()
    local texts, complete = sources.headers(job.text, folder, job.include_dirs)
    table.insert(texts, 1, job.text)
    local place = job.path and job.path .. "\0" .. tostring(host.real_path(job.path)) or ""
    local parts = { toolkit.identity, table.concat(flags, "\0"), job.name, place }
    parts[#parts + 1] = cache.key(select(2, headers.all(job.defines)))
    parts[#parts + 1] = cache.key(texts)
    return complete and cache.key(parts) or nil, texts
  end

  local key, texts = survey()
  local program = key and cache.get(key)
  if program then
    return program, true, texts
  end
  program = run_nvrtc(job, flags)
  if key and key == survey() then -- or else a header was saved while the compiler ran
    cache.put(key, program)
  end
  return program, false, texts
end

---@param word string
---@return string
local function quote(word)
  return "'" .. word:gsub("'", [['\'']]) .. "'"
end

---NVRTC cannot read PTX and the driver needs a GPU, so this runs the toolkit's assembler.
---@param job ropelab.CompileJob
---@param ptxas string its path
---@return ropelab.Program
local function run_ptxas(job, ptxas)
  local input, output = os.tmpname(), os.tmpname()
  return finally(function()
    local file = assert(io.open(input, "wb"))
    assert(file:write(job.text))
    assert(file:close())
    local words = { ptxas, "-v", "-arch=" .. job.arch, input, "-o", output, unpack(job.flags) }
    for i, word in ipairs(words) do
      words[i] = quote(word)
    end
    local pipe = assert(io.popen(table.concat(words, " ") .. " 2>&1 && echo assembled"))
    local log, assembled = pipe:read("*a"):gsub("assembled\n$", "")
    pipe:close()
    log = log:gsub("ptxas " .. input:gsub("%p", "%%%0") .. ", line (%d+);", function(line)
      return ("%s:%s:"):format(job.path or "ptx", line)
    end)
    if assembled == 0 then
      fail(job, log)
    end
    local cubin = sources.read(job.where, output)
    return { cubin = cubin, ptx = job.text, log = log, symbol = job.name, probe = "" }
  end, function()
    os.remove(input)
    os.remove(output)
  end)
end

---@param job ropelab.CompileJob
---@return ropelab.Program
---@return boolean cached
function compile.ptx(job)
  local toolkit = compiler(job.where)
  local flags = table.concat(job.flags, "\0")
  local key = cache.key { "ptx", toolkit.identity, job.arch, flags, job.name, job.text }
  local program = cache.get(key)
  if program then
    return program, true
  end
  local ptxas = toolkit.toolkit .. "/bin/ptxas"
  if not host.real_path(ptxas) then
    errors.raise("%s: PTX needs %s, which is missing; pass a cubin instead", job.where, ptxas)
  end
  program = run_ptxas(job, ptxas)
  cache.put(key, program)
  return program, false
end

return compile
