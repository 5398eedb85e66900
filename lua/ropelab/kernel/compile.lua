-- Turns CUDA source or PTX into a cubin, through the cache.
local cache = require "ropelab.kernel.cache"
local headers = require "ropelab.kernel.headers"
local messages = require "ropelab.kernel.messages"
local nvcc = require "ropelab.kernel.nvcc"
local nvrtc = require "ropelab.kernel.nvrtc"
local observer = require "ropelab.kernel.observer"
local sources = require "ropelab.kernel.sources"
local tools = require "ropelab.kernel.tools"

---@class ropelab.Program
---@field compiler? "nvrtc"|"nvcc"|"ptxas" nil for a cubin that was given
---@field cubin string
---@field ptx string empty where there is none, as are the next
---@field log string the compiler's messages
---@field probe string the symbol that spells out the parameters
---@field symbol string the kernel's name in the code
---@field manifest? string every file that nvcc read, from `sources.manifest`

---@class ropelab.CompileJob
---@field where string
---@field text string
---@field path? string the file that holds the text
---@field name string the kernel's
---@field arch string such as "sm_90"
---@field compiler? "nvrtc"|"nvcc" nil for the first that takes it
---@field flags string[]
---@field defines string lines of `#define`
---@field include_dirs string[]

---@class ropelab.Miss
---@field key string under which the cache will keep the result
---@field job ropelab.CompileJob

local compile = {}

---NVRTC is the faster, so it goes first. Its errors cannot tell a slip from what only nvcc has,
---such as a host header's typedef, so nvcc decides.
---@param job ropelab.CompileJob
---@param texts string[]
---@return ropelab.Program
local function compile_kernel(job, texts)
  local program, log = (job.compiler == "nvcc" and nvcc or nvrtc).kernel(job)
  if not (program or job.compiler or messages.blame_name(log)) then
    local second_log = nvcc.objection(job)
    if not second_log then
      program, second_log = nvcc.kernel(job)
    end
    if messages.first_error(second_log) or second_log:find "ptxas [ef]" then
      log = second_log
    elseif not program then -- nvcc never got to the source, so it may be all that is missing
      messages.fail(job, log, texts, second_log)
    end
  end
  if not program then
    messages.fail(job, log, texts)
  end
  return program --[[@as ropelab.Program]]
end

---Gives what `build` makes of a source, from the cache if none of its inputs has changed.
---@generic T: table
---@param job ropelab.CompileJob
---@param recipe string[] all else that the result depends on
---@param build fun(job: ropelab.CompileJob, texts: string[]): T a table of strings
---@return T
---@return boolean cached
---@return string[] texts the source and its headers
function compile.cached(job, recipe, build)
  local toolkit, folder = tools.toolkit(job.where), sources.folder_of(job.path or "")

  ---@return string key
  ---@return string[] texts
  ---@return boolean complete whether these are all the user's headers
  local function survey()
    local texts, complete = sources.headers(job.text, folder, job.include_dirs)
    table.insert(texts, 1, job.text)
    local key = cache.key {
      toolkit.identity,
      nvcc.environment(),
      job.arch,
      job.defines,
      job.path or "",
      sources.absolute(job.path or "source"),
      cache.key(job.flags),
      cache.key(job.include_dirs),
      cache.key(recipe),
      cache.key(texts),
    }
    return key, texts, complete
  end

  local key, texts, complete = survey()
  local result = cache.get(key)
  if result and (result.manifest == nil or sources.is_current(result.manifest)) then
    return result, true, texts
  end
  observer.note("missed", { key = key, job = job })
  result = build(job, texts)
  -- The key differs now if a header was saved while the compiler ran.
  if (complete or result.manifest) and key == survey() then
    cache.put(key, result)
  end
  return result, false, texts
end

---@param job ropelab.CompileJob
---@return ropelab.Program
---@return boolean cached
---@return string[] texts the source and its headers
function compile.source(job)
  local own_headers = cache.key(select(2, headers.all ""))
  return compile.cached(job, { job.compiler or "", job.name, own_headers }, compile_kernel)
end

---NVRTC cannot read PTX and the driver needs a GPU, so this runs the toolkit's assembler.
---@param job ropelab.CompileJob
---@return ropelab.Program
local function run_ptxas(job)
  return tools.with_folder(job.where, function(folder)
    local input, output = tools.write(folder .. "/in.ptx", job.text), folder .. "/out.cubin"
    local ptxas = tools.require(job.where, "ptxas")
    local ok, log = tools.run({ ptxas, "-v", "-arch=" .. job.arch, input, "-o", output }, job.flags)
    log = log:gsub("ptxas " .. input:gsub("%p", "%%%0") .. ", line (%d+);", function(line)
      return ("%s:%s:"):format(job.path or "ptx", line)
    end)
    if not ok then
      messages.fail(job, log)
    end
    local cubin = sources.read(job.where, output)
    return { compiler = "ptxas", cubin = cubin, ptx = job.text, log = log, symbol = "", probe = "" }
  end)
end

---@param job ropelab.CompileJob
---@return ropelab.Program # with every kernel of the PTX, and no symbol chosen
---@return boolean cached
function compile.ptx(job)
  local identity = tools.toolkit(job.where).identity
  local key = cache.key { "ptx", identity, job.arch, cache.key(job.flags), job.text }
  local program = cache.get(key)
  if program then
    return program, true
  end
  program = run_ptxas(job)
  cache.put(key, program)
  return program, false
end

return compile
