-- Reads metrics of some work through CUPTI, in the order of NVIDIA's range profiling sample. The
-- work is one range, and is replayed here, so any number of kernels and copies count together.
local cupti = require "ropelab.timing.cupti"
local ffi = require "ffi"
local native = require "ropelab.base.native"

local profiler = {}

local MOST_PASSES = 32
-- CUPTI_ERROR_INSUFFICIENT_PRIVILEGES, and the same on a virtual GPU.
local NOT_PERMITTED = { [35] = true, [40] = true }
-- The metatable of an error that ends only the counting.
local Refusal = {}

---@class ropelab.Profile
---@field library ropelab.Cupti
---@field names any the metrics, as C strings
---@field count integer
---@field undo fun()[] what ends each step so far, in their order
---@field buffers ffi.cdata*[] which CUPTI may use until the end
local Profile = {}
Profile.__index = Profile

---@param reason string
local function refuse(reason)
  error(setmetatable({ reason = reason }, Refusal))
end

---@param name string
---@param values? table
---@return any # the struct, with what CUPTI wrote
function Profile:call(name, values)
  local struct = cupti.parameters(name, values)
  local result = self.library.functions[name](struct)
  if NOT_PERMITTED[result] then
    refuse(
      "reading the GPU's counters is not permitted; run as root (in a container, with "
        .. "CAP_SYS_ADMIN), or load the driver with NVreg_RestrictProfilingToAdminUsers=0"
    )
  elseif result ~= 0 then
    refuse(
      ("cupti%s gave %s; see whether ncu works here"):format(name, self.library.describe(result))
    )
  end
  return struct
end

---@param name string a function to call at the end, unless `finish` does so before
---@param values table
function Profile:defer(name, values)
  table.insert(self.undo, function()
    return self:call(name, values)
  end)
end

---@return any # the struct of the latest deferred call, which it makes
function Profile:finish()
  return table.remove(self.undo)()
end

---@param bytes any
---@return ffi.cdata*
function Profile:buffer(bytes)
  table.insert(self.buffers, ffi.new("uint8_t[?]", bytes))
  return self.buffers[#self.buffers]
end

---Schedules the metrics. This part needs no GPU.
---@param chip any its name
---@param available? ffi.cdata* the counters that may be used
---@return ffi.cdata* host
---@return ffi.cdata* config
function Profile:configure(chip, available)
  local host = self:call("ProfilerHostInitialize", {
    profilerType = cupti.RANGE_PROFILER,
    pChipName = chip,
    pCounterAvailabilityImage = available,
  }).pHostObject
  self:defer("ProfilerHostDeinitialize", { pHostObject = host })
  local metrics = { pHostObject = host, ppMetricNames = self.names, numMetrics = self.count }
  self:call("ProfilerHostConfigAddMetrics", metrics)
  local bytes = self:call("ProfilerHostGetConfigImageSize", { pHostObject = host }).configImageSize
  local config = self:buffer(bytes)
  local image = { pHostObject = host, configImageSize = bytes, pConfigImage = config }
  self:call("ProfilerHostGetConfigImage", image)
  return host, config
end

---@param context ffi.cdata*
---@return ffi.cdata*
function Profile:available_counters(context)
  local name = "ProfilerGetCounterAvailability"
  local bytes = self:call(name, { ctx = context }).counterAvailabilityImageSize
  local image = self:buffer(bytes)
  self:call(
    name,
    { ctx = context, counterAvailabilityImageSize = bytes, pCounterAvailabilityImage = image }
  )
  return image
end

---@param context ffi.cdata*
---@param config ffi.cdata*
---@return table target the field that names the profiler
---@return ffi.cdata* data where the counts will go
function Profile:enable(context, config)
  local object = self:call("RangeProfilerEnable", { ctx = context }).pRangeProfilerObject
  self:defer("RangeProfilerDisable", { pRangeProfilerObject = object })
  local bytes = self:call("RangeProfilerGetCounterDataSize", {
    pRangeProfilerObject = object,
    pMetricNames = self.names,
    numMetrics = self.count,
    maxNumOfRanges = 1,
    maxNumRangeTreeNodes = 1,
  }).counterDataSize
  local data = self:buffer(bytes)
  self:call(
    "RangeProfilerCounterDataImageInitialize",
    { pRangeProfilerObject = object, counterDataSize = bytes, pCounterData = data }
  )
  self:call("RangeProfilerSetConfig", {
    pRangeProfilerObject = object,
    configSize = ffi.sizeof(config),
    pConfig = config,
    counterDataImageSize = bytes,
    pCounterDataImage = data,
    range = cupti.USER_RANGE,
    replayMode = cupti.USER_REPLAY,
    maxRangesPerPass = 1,
    numNestingLevels = 1,
    minNestingLevel = 1,
    targetNestingLevel = 1,
  })
  return { pRangeProfilerObject = object }, data
end

---The hardware counts only so much at once, so the work runs once for each pass.
---@param target table
---@param prepare fun()
---@param work fun()
function Profile:replay(target, prepare, work)
  local range = { pRangeProfilerObject = target.pRangeProfilerObject, pRangeName = "ropelab" }
  for _ = 1, MOST_PASSES do
    prepare()
    self:call("RangeProfilerStart", target)
    self:defer("RangeProfilerStop", target)
    self:call("RangeProfilerPushRange", range)
    self:defer("RangeProfilerPopRange", target)
    work()
    self:finish()
    if self:finish().isAllPassSubmitted ~= 0 then
      return
    end
  end
  refuse(("CUPTI was not done after %d passes; see whether ncu works here"):format(MOST_PASSES))
end

---@param host ffi.cdata*
---@param target table
---@param data ffi.cdata*
---@return number[]
function Profile:evaluate(host, target, data)
  local image = { pCounterDataImage = data, counterDataImageSize = ffi.sizeof(data) }
  local dropped = self:call("RangeProfilerDecodeData", target).numOfRangeDropped
  if dropped ~= 0 or self:call("RangeProfilerGetCounterDataInfo", image).numTotalRanges ~= 1 then
    refuse "CUPTI lost the counts; see whether ncu works here"
  end
  local found, values = ffi.new("double[?]", self.count), {}
  image.pHostObject, image.pMetricValues = host, found
  image.ppMetricNames, image.numMetrics = self.names, self.count
  self:call("ProfilerHostEvaluateToGpuValues", image)
  for i = 1, self.count do
    values[i] = native.read_double(found, i - 1)
  end
  return values
end

---Calls `body` with a profile, and then undoes whatever it began.
---@generic T
---@param library ropelab.Cupti
---@param metrics string[]
---@param body fun(profile: ropelab.Profile): T
---@return T? # nil if CUPTI refused; any other error is passed on
---@return string? why_not
function profiler.with(library, metrics, body)
  local names = ffi.new("const char *[?]", #metrics, metrics)
  local self = { library = library, names = names, count = #metrics, undo = {}, buffers = {} }
  local ok, result = pcall(body, setmetatable(self, Profile))
  while self.undo[1] do
    pcall(self.finish, self)
  end
  if ok then
    return result
  elseif getmetatable(result) == Refusal then
    return nil, result.reason
  end
  error(result, 0)
end

---@param library ropelab.Cupti
---@param device_id integer
---@param metrics string[] by their names in Nsight Compute
---@param prepare fun() runs before each pass, and waits for the GPU
---@param work fun() likewise waits
---@return number[]? # in the metrics' order
---@return string? why_not
function profiler.read(library, device_id, metrics, prepare, work)
  return profiler.with(library, metrics, function(self)
    ---@type any
    local context = library.enter(device_id) or refuse "the driver gave no context for the GPU"
    table.insert(self.undo, library.leave)
    self:call "ProfilerInitialize"
    local chip = self:call("DeviceGetChipName", { deviceIndex = device_id }).pChipName
    local host, config = self:configure(chip, self:available_counters(context))
    local target, data = self:enable(context, config)
    self:replay(target, prepare, work)
    return self:evaluate(host, target, data)
  end)
end

return profiler
