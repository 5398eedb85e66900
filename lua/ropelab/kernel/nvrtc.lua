-- Compiles device code in this process, with NVRTC.
local ffi = require "ffi"
local finally = require "ropelab.base.finally"
local headers = require "ropelab.kernel.headers"
local native = require "ropelab.base.native"
local tools = require "ropelab.kernel.tools"

local C = native.C

local nvrtc = {}

-- From here on NVRTC has a cache of its own, and a hit there would leave out the spill counts.
local NVRTC_WITH_CACHE = 12090

---@param list string[] which must outlive the result
---@return any
local function c_strings(list)
  return ffi.new("const char *[?]", #list, list)
end

---@param job ropelab.CompileJob
---@return string[]
local function flags_of(job)
  local toolkit = tools.toolkit(job.where)
  local flags = { "-arch=" .. job.arch, "-lineinfo", "-Xptxas=-v", "-include=" .. headers.PRELUDE }
  flags[#flags + 1] = toolkit.version >= NVRTC_WITH_CACHE and "--no-cache" or nil
  for _, flag in ipairs(job.flags) do
    flags[#flags + 1] = flag
  end
  for _, folder in ipairs(job.include_dirs) do
    flags[#flags + 1] = "-I" .. folder
  end
  for _, folder in ipairs(toolkit.include_dirs) do
    flags[#flags + 1] = "-I" .. folder
  end
  return flags
end

---@param job ropelab.CompileJob
---@return ropelab.Program? # nil if the compiler refuses it
---@return string log
function nvrtc.kernel(job)
  local flags, names, texts = flags_of(job), headers.all(job.defines)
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
    expressions = { headers.address(job.name), headers.probe(job.name) },
  }
  ---@type any, string
  local program, log = ffi.new "rl_program", ""
  local result = finally(function()
    local status = C.rl_program_compile(program, ffi.new("rl_source", fields))
    log = program.log ~= nil and ffi.string(program.log) or ""
    if status ~= 0 and log:find "error" then
      return nil
    end
    native.check(status, job.where)
    return {
      compiler = "nvrtc",
      cubin = ffi.string(program.cubin, program.cubin_bytes),
      ptx = ffi.string(program.ptx),
      log = log,
      symbol = ffi.string(program.symbols[0]),
      probe = ffi.string(program.symbols[1]),
    }
  end, function()
    C.rl_program_release(program)
  end)
  return result, log
end

return nvrtc
