-- Compiles whole files with nvcc, which has the host's headers and passes over host code.
local errors = require "ropelab.base.errors"
local headers = require "ropelab.kernel.headers"
local host = require "ropelab.host"
local sources = require "ropelab.kernel.sources"
local tools = require "ropelab.kernel.tools"

local nvcc = {}

-- What nvcc and its host compiler read from the environment.
local VARIABLES = {
  "CPATH",
  "CPLUS_INCLUDE_PATH",
  "LIBRARY_PATH",
  "NVCC_APPEND_FLAGS",
  "NVCC_CCBIN",
  "NVCC_PREPEND_FLAGS",
}

-- The first two only allow more. Warning 177 would name each static function that goes unused.
local FLAGS = { "--expt-relaxed-constexpr", "--extended-lambda", "-diag-suppress=177", "-lineinfo" }

-- The compiler writes the symbols into the PTX, as these variables' values.
local KERNEL_PROBE = [[
#line 1 "__nv_name_map"
__device__ void *ropelab_kernel_symbol = (void *)%s;
__device__ void *ropelab_probe_symbol = (void *)%s;
]]

---@return string # the part of the environment that a result depends on
function nvcc.environment()
  local values = {}
  for i, name in ipairs(VARIABLES) do
    values[i] = os.getenv(name) or ""
  end
  return table.concat(values, "\0")
end

---@param job ropelab.CompileJob
---@return string? # why nvcc cannot be given this job
function nvcc.objection(job)
  for _, flag in ipairs(job.flags) do
    if flag:find "[$`;&|<>()\"'\\\n]" then
      return ('nvcc would hand the option "%s" to a shell; give macros in defines'):format(flag)
    end
  end
  if job.path and sources.absolute(job.path):find '["\r\n]' then
    return "nvcc cannot include a file whose path has a quotation mark or a line break"
  elseif not tools.find(job.where, "nvcc") then
    return "nvcc is neither in the CUDA Toolkit nor on the PATH"
  end
end

---@param folder string
---@param rule string a Makefile's, from -MD
---@return string # the files that it lists outside the folder, as `sources.manifest` gives them
local function manifest_of(folder, rule)
  local paths = {}
  for line in rule:gsub("^.- : ", ""):gmatch "[^\n]+" do
    local path = line:gsub("^%s+", ""):gsub(" \\$", ""):gsub("\\ ", " ")
    paths[#paths + 1] = path:sub(1, #folder) ~= folder and path or nil
  end
  return sources.manifest(paths)
end

---Compiles a file that includes the job's source between two texts of ours.
---@param job ropelab.CompileJob
---@param folder string for nvcc's files
---@param before string
---@param after string
---@param flags string[] which say what to make
---@return string? manifest nil if it failed
---@return string log
function nvcc.run(job, folder, before, after, flags)
  local objection = nvcc.objection(job)
  if objection then
    errors.raise("%s: %s", job.where, objection)
  end
  local path = job.path and sources.absolute(job.path)
    or tools.write(folder .. "/source", '#line 1 "source"\n' .. job.text)
  -- nvcc has included assert.h already, before any NDEBUG among the defines.
  local template = '%s\n#line 1 "defines"\n%s#include <assert.h>\n#include "%s"\n%s'
  local unit = tools.write(folder .. "/unit.cu", template:format(before, job.defines, path, after))
  -- Folders go to the host compiler in a file, where no shell reads their names.
  local search = { job.path == nil and "-iquote" .. host.real_path "." or nil }
  for _, include in ipairs(job.include_dirs) do
    search[#search + 1] = "-I" .. include
  end
  for i, flag in ipairs(search) do
    search[i] = flag:gsub("[^%w/]", "\\%0")
  end
  local searched = "-Xcompiler=@" .. tools.write(folder .. "/search", table.concat(search, "\n"))
  local start = { tools.require(job.where, "nvcc"), searched, "-MD", "-MF", folder .. "/unit.d" }
  local ok, log = tools.run(start, FLAGS, flags, job.flags, { unit })
  log = log:gsub("In file included from defines:%d+:\n", ""):gsub(",\n +from defines:%d+:", ":")
  return ok and manifest_of(folder, sources.read(job.where, folder .. "/unit.d")) or nil, log
end

---@param arch string such as "sm_90a"
---@return string # a flag for that machine code alone; -arch would also compile for plain sm_90
function nvcc.target(arch)
  return ("-gencode=arch=compute_%s,code=%s"):format(arch:sub(4), arch)
end

---@param job ropelab.CompileJob
---@return ropelab.Program? # nil if the compiler refuses it
---@return string log
function nvcc.kernel(job)
  local log = ""
  local program = tools.with_folder(job.where, function(folder)
    local ptx_path, cubin_path = folder .. "/kernel.ptx", folder .. "/kernel.cubin"
    local probe = KERNEL_PROBE:format(headers.address(job.name), headers.probe(job.name))
    local flags = { "-ptx", "-arch=compute_" .. job.arch:sub(4), "-o", ptx_path }
    local manifest
    manifest, log = nvcc.run(job, folder, headers.PROBE, probe, flags)
    if not manifest then
      return nil
    end
    -- Without the variables, the code is what nvcc gives for the file alone.
    local symbols, pattern = {}, "\n[%w .]+ ropelab_(%a+)_symbol = ([^;]*);"
    local ptx = sources.read(job.where, ptx_path):gsub(pattern, function(which, value)
      symbols[which] = value:match "%((.*)%)" or value
      return ""
    end)
    local symbol = symbols.kernel or ""
    if not ptx:find(".entry " .. symbol .. "(", 1, true) then
      log = "__nv_name_map(1): error: it is no kernel, or its definition is elsewhere"
      return nil
    end
    local start = { tools.require(job.where, "nvcc"), "-cubin", nvcc.target(job.arch), "-lineinfo" }
    local files = { "-Xptxas=-v,--entry=" .. symbol, tools.write(ptx_path, ptx), "-o", cubin_path }
    local ok, assembled = tools.run(start, job.flags, files)
    log = log
      .. assembled:gsub("ptxas " .. ptx_path:gsub("%p", "%%%0") .. ", line (%d+);", "ptx:%1:")
    return ok
        and {
          compiler = "nvcc",
          cubin = sources.read(job.where, cubin_path),
          ptx = ptx,
          log = log,
          symbol = symbol,
          probe = symbols.probe,
          manifest = manifest,
        }
      or nil
  end)
  return program, log
end

return nvcc
