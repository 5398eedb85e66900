-- Places a timing under the two ceilings that were measured on its device.
local limits = require "ropelab.timing.limits"
local native = require "ropelab.base.native"
local storage = require "ropelab.tensor.storage"

---@class ropelab.Roofline
---@field intensity? number `flops` over `bytes`
---@field peak_gbps? number the speed of a large copy; like `intensity`, it needs `bytes`
---@field peak_tflops? number that of arithmetic which touches no memory
---@field peak_kind? "fma"|"mma" f32 multiply-adds, or f16 matrix instructions
---@field bound? "memory"|"compute" the ceiling that is the lower at this intensity
---@field roof_ratio? number `tflops` over that ceiling

local MATRIX_DTYPES = { f16 = true, bf16 = true, f8e4m3 = true, f8e5m2 = true }
-- An f32 kernel that beats the multiply-adds by this much must be using the tensor cores.
local HEADROOM = 1.1

---@param timing ropelab.Timing with `tflops`
---@param args any[]
---@param device_id integer
---@return "fma"|"mma"
local function kind_of(timing, args, device_id)
  if device_id == native.C.RL_CPU then
    return "fma"
  end
  for _, tensor in ipairs(storage.tensors(args)) do
    if MATRIX_DTYPES[tensor.dtype] then
      return "mma"
    end
  end
  local fma_tflops = limits.peak_tflops(device_id, "fma") or math.huge
  return timing.tflops > HEADROOM * fma_tflops and "mma" or "fma"
end

---@param timing ropelab.Timing with `tflops`; it gets the fields, if the ceilings can be measured
---@param workload ropelab.Workload
---@param device_id integer
return function(timing, workload, device_id)
  local kind, has_bytes = kind_of(timing, workload.args, device_id), (workload.bytes or 0) > 0
  local tflops, gbps =
    limits.peak_tflops(device_id, kind), has_bytes and limits.memory_gbps(device_id)
  if not tflops or has_bytes and not gbps then
    return
  end
  local roof = tflops
  if gbps then
    timing.intensity, timing.peak_gbps = workload.flops / workload.bytes, gbps
    roof = math.min(tflops, timing.intensity * gbps / 1e3)
  end
  timing.peak_tflops, timing.peak_kind = tflops, kind
  timing.bound, timing.roof_ratio = roof < tflops and "memory" or "compute", timing.tflops / roof
end
