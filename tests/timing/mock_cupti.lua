-- Stands in for CUPTI. It logs the calls, and checks that each gets what an earlier one gave.
local cupti = require "ropelab.timing.cupti"
local ffi = require "ffi"

local CONTEXT, HOST, TARGET = ffi.cast("void *", 8), ffi.cast("void *", 16), ffi.cast("void *", 24)
local HANDLES = { ctx = CONTEXT, pHostObject = HOST, pRangeProfilerObject = TARGET }
local PASSES = 2

local function new_handlers(mock)
  local passes, available, config, data
  return {
    DeviceGetChipName = function(p)
      p.pChipName = "GH100"
    end,
    ProfilerGetCounterAvailability = function(p)
      assert(p.pCounterAvailabilityImage == nil or p.counterAvailabilityImageSize == 10)
      p.counterAvailabilityImageSize, available = 10, p.pCounterAvailabilityImage
    end,
    ProfilerHostInitialize = function(p)
      assert(ffi.string(p.pChipName) == "GH100")
      assert(available ~= nil and p.pCounterAvailabilityImage == available)
      p.pHostObject = HOST
    end,
    ProfilerHostGetConfigImageSize = function(p)
      p.configImageSize = 20
    end,
    ProfilerHostGetConfigImage = function(p)
      config = p.configImageSize == 20 and p.pConfigImage
    end,
    RangeProfilerEnable = function(p)
      p.pRangeProfilerObject, passes = TARGET, 0
    end,
    RangeProfilerGetCounterDataSize = function(p)
      p.counterDataSize = 30
    end,
    RangeProfilerCounterDataImageInitialize = function(p)
      data = p.counterDataSize == 30 and p.pCounterData
    end,
    RangeProfilerSetConfig = function(p)
      assert(p.pConfig == config and p.configSize == 20)
      assert(p.pCounterDataImage == data and p.counterDataImageSize == 30)
    end,
    RangeProfilerPushRange = function()
      mock.calls = 0
    end,
    RangeProfilerStop = function(p)
      passes = passes + 1
      p.isAllPassSubmitted = passes == (mock.passes or PASSES) and 1 or 0
    end,
    RangeProfilerDecodeData = function(p)
      p.numOfRangeDropped = mock.dropped or 0
    end,
    RangeProfilerGetCounterDataInfo = function(p)
      p.numTotalRanges = mock.ranges or 1
    end,
    ProfilerHostEvaluateToGpuValues = function(p)
      assert(p.pCounterDataImage == data and p.counterDataImageSize == 30)
      for i = 0, tonumber(p.numMetrics) - 1 do
        local name = ffi.string(p.ppMetricNames[i])
        p.pMetricValues[i] = (mock.values[name] or 0) * (name:find "%.sum$" and mock.calls or 1)
      end
    end,
  }
end

-- Runs `body` with the mock in CUPTI's place, on any device. The mock has `values` by metric, for
-- each call that the timed function adds to `calls`, and may have `results` by function.
return function(mock, body)
  local handlers, functions = new_handlers(mock), {}
  mock.log, mock.calls, mock.values = {}, 0, mock.values or {}
  for name, fields in pairs(cupti.FIELDS) do
    functions[name] = function(p)
      table.insert(mock.log, name)
      local result = (mock.results or {})[name] or 0
      if result == 0 and handlers[name] then
        handlers[name](p)
      end
      for field, value in pairs(HANDLES) do
        assert(result ~= 0 or not fields:find(field) or p[field] == value, field)
      end
      return result
    end
  end
  local library = {
    functions = functions,
    describe = tostring,
    enter = function()
      table.insert(mock.log, "enter")
      return CONTEXT
    end,
    leave = function()
      table.insert(mock.log, "leave")
    end,
  }
  local real = cupti.for_device
  function cupti.for_device()
    return library
  end
  local ok, result = pcall(body)
  cupti.for_device = real
  return ok and result or not ok and error(result, 0)
end
