-- The functions of CUPTI's range profiler. The library is found at run time, and older toolkits
-- lack its headers, so its declarations are given here.
local device = require "ropelab.base.device"
local ffi = require "ffi"
local native = require "ropelab.base.native"

ffi.cdef [[
void *rl_cupti_open(const char *path, int flags) __asm__("dlopen");
void *rl_cupti_find(void *library, const char *name) __asm__("dlsym");
]]

local C = native.C

local cupti = { RANGE_PROFILER = 0, USER_RANGE = 2, USER_REPLAY = 3 }

-- CUPTI hooks into the driver, so it must never be unloaded.
local RTLD_NOW, RTLD_NODELETE = 0x2, 0x1000
local FOLDERS = { "extras/CUPTI/lib64", "lib64", "lib", "lib/x86_64-linux-gnu" }
local HOST, TARGET = "void *pHostObject; ", "void *pRangeProfilerObject; "
local IMAGE = "uint8_t *pCounterDataImage; size_t counterDataImageSize; "

---Each function takes one struct, with these fields after `structSize` and `pPriv`.
cupti.FIELDS = {
  ProfilerInitialize = "",
  DeviceGetChipName = "size_t deviceIndex; const char *pChipName;",
  ProfilerGetCounterAvailability = "void *ctx; size_t counterAvailabilityImageSize; "
    .. "uint8_t *pCounterAvailabilityImage;",
  ProfilerHostInitialize = "int profilerType; const char *pChipName; "
    .. "uint8_t *pCounterAvailabilityImage; "
    .. HOST,
  ProfilerHostConfigAddMetrics = HOST .. "const char **ppMetricNames; size_t numMetrics;",
  ProfilerHostGetConfigImageSize = HOST .. "size_t configImageSize;",
  ProfilerHostGetConfigImage = HOST .. "size_t configImageSize; uint8_t *pConfigImage;",
  ProfilerHostEvaluateToGpuValues = HOST
    .. IMAGE
    .. "size_t rangeIndex; const char **ppMetricNames; size_t numMetrics; double *pMetricValues;",
  ProfilerHostDeinitialize = HOST,
  RangeProfilerEnable = "void *ctx; " .. TARGET,
  RangeProfilerGetCounterDataSize = TARGET
    .. "const char **pMetricNames; size_t numMetrics; size_t maxNumOfRanges; "
    .. "uint32_t maxNumRangeTreeNodes; size_t counterDataSize;",
  RangeProfilerCounterDataImageInitialize = TARGET
    .. "size_t counterDataSize; uint8_t *pCounterData;",
  RangeProfilerSetConfig = TARGET
    .. "size_t configSize; uint8_t *pConfig; size_t counterDataImageSize; "
    .. "uint8_t *pCounterDataImage; int range; int replayMode; size_t maxRangesPerPass; "
    .. "uint16_t numNestingLevels; uint16_t minNestingLevel; size_t passIndex; "
    .. "uint16_t targetNestingLevel;",
  RangeProfilerStart = TARGET,
  RangeProfilerPushRange = TARGET .. "const char *pRangeName;",
  RangeProfilerPopRange = TARGET,
  RangeProfilerStop = TARGET
    .. "size_t passIndex; size_t targetNestingLevel; uint8_t isAllPassSubmitted;",
  RangeProfilerDecodeData = TARGET .. "size_t numOfRangeDropped;",
  RangeProfilerGetCounterDataInfo = IMAGE .. "size_t numTotalRanges;",
  RangeProfilerDisable = TARGET,
}

---@type table<string, { ctype: ffi.ctype*, bytes: integer }>
local layouts = {}

---@param name string a function's, without "cupti"
---@param values? table by field
---@return any # its struct, whose size leaves out the padding at its end
function cupti.parameters(name, values)
  if not layouts[name] then
    local fields = "size_t structSize; void *pPriv; " .. cupti.FIELDS[name]
    local ctype = ffi.typeof("struct { " .. fields .. " }")
    local kind, last = fields:match "([^;]-)(%w+);%s*$"
    layouts[name] = { ctype = ctype, bytes = ffi.offsetof(ctype, last) + ffi.sizeof(kind) }
  end
  ---@type any
  local struct = ffi.new(layouts[name].ctype)
  for field, value in pairs(values or {}) do -- an initialiser would pass over an unknown name
    struct[field] = value
  end
  struct.structSize = layouts[name].bytes
  return struct
end

---@param path string
---@return ffi.cdata*?
local function open(path)
  local library = ffi.C.rl_cupti_open(path, RTLD_NOW + RTLD_NODELETE)
  return library ~= nil and library or nil
end

---@return ffi.cdata*? # that of the toolkit which compiles kernels, else the loader's choice
local function open_cupti()
  ---@type any
  local info, places = ffi.new "rl_compiler_info", {}
  for i, folder in ipairs(C.rl_compiler_describe(info) == 0 and FOLDERS or {}) do
    places[i] = ("%s/%s/"):format(ffi.string(info.toolkit), folder)
  end
  places[#places + 1] = ""
  local major = math.floor(device.cuda().runtime_version / 1000)
  for _, place in ipairs(places) do
    local library = open(place .. "libcupti.so." .. major) or open(place .. "libcupti.so")
    if library then
      -- CUPTI opens this by its bare name, which fails if the folder is not on the loader's path.
      open(place .. "libnvperf_host.so")
      return library
    end
  end
end

---@class ropelab.Cupti
---@field functions table<string, fun(parameters: any): integer> by their names in `FIELDS`
---@field describe fun(result: integer): string
---@field enter fun(device_id: integer): ffi.cdata*? makes a GPU's context current, and gives it
---@field leave fun()

---@param library ffi.cdata*?
---@param name string
---@param parameters string
---@return any # nil if it is not there
local function bind(library, name, parameters)
  local address = library and ffi.C.rl_cupti_find(library, name)
  return address ~= nil and ffi.cast(("int (*)(%s)"):format(parameters), address) or nil
end

---@type ropelab.Cupti?
local loaded

---@return ropelab.Cupti?
---@return string? why_not
function cupti.load()
  if loaded then
    return loaded
  end
  local library, driver, functions = open_cupti(), open "libcuda.so.1", {}
  if not library then
    return nil, "CUPTI (libcupti.so) was not found; set CUDA_HOME to a toolkit that has it"
  end
  for name in pairs(cupti.FIELDS) do
    functions[name] = bind(library, "cupti" .. name, "void *")
    if not functions[name] then
      return nil, "this CUPTI has no range profiler; set CUDA_HOME to a toolkit from 12.8 on"
    end
  end
  local get_text = bind(library, "cuptiGetResultString", "int, const char **")
  local get_context = bind(driver, "cuStreamGetCtx", "void *, void **")
  local push = bind(driver, "cuCtxPushCurrent_v2", "void *")
  local pop = bind(driver, "cuCtxPopCurrent_v2", "void **")
  loaded = {
    functions = functions,
    describe = function(result)
      local text = ffi.new "const char *[1]"
      return get_text(result, text) == 0 and ffi.string(text[0]) or "error " .. result
    end,
    enter = function(device_id)
      local stream, context = ffi.new "void *[1]", ffi.new "void *[1]"
      native.check(C.rl_device_stream(device_id, stream))
      return get_context(stream[0], context) == 0 and push(context[0]) == 0 and context[0] or nil
    end,
    leave = function()
      pop(ffi.new "void *[1]")
    end,
  }
  return loaded
end

---@param device_id integer
---@return ropelab.Cupti? # nil where it cannot count
---@return string? why_not
function cupti.for_device(device_id)
  if device_id == C.RL_CPU then
    return nil, "only a GPU has these counters; leave the option out on a CPU"
  elseif C.rl_is_profiled() then
    return nil, "one of NVIDIA's tools is attached; run without it"
  end
  return cupti.load()
end

return cupti
