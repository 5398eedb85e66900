-- What no kernel can beat: an empty kernel, a copy, and bare arithmetic. Each is measured once in a
-- process, unless the device was disturbed then.
local attempt = require "ropelab.base.attempt"
local create = require "ropelab.tensor.create"
local device = require "ropelab.base.device"
local engine = require "ropelab.timing.engine"
local ffi = require "ffi"
local finally = require "ropelab.base.finally"
local native = require "ropelab.base.native"
local storage = require "ropelab.tensor.storage"
local warnings = require "ropelab.timing.warnings"

-- Defined in src/host/peak.c.
ffi.cdef "rl_status rl_host_peak(rl_device device, bool matrix, double *flops);"

local C = native.C

local limits = {}

-- Fixed, since a later timing with a larger budget will use the same figure.
local PRECISION, FLOOR_BUDGET_US, COPY_BUDGET_US = 0.01, 10000, 20000
-- A copy of this many caches runs at the memory's speed, so a longer one is scaled from it.
local GPU_CACHES, CPU_CACHES, MAX_MEMORY_SHARE = 16, 4, 1 / 16

---@type table<string, { median_us: number, is_doubtful: boolean, is_confirmed: boolean }>
local known = {}

---@param from ropelab.Tensor
---@param to ropelab.Tensor
local function copy(from, to)
  to:copy(from)
end

---Calls `body` with a copy that reads half of the bytes and writes the other half.
---@generic T
---@param bytes number
---@param device_id integer
---@param body fun(copy: ropelab.Candidate): T
---@return T
function limits.with_copy(bytes, device_id, body)
  local shape, name, args = { math.ceil(bytes / 8) }, device.name(device_id), {}
  return finally(function()
    args[1] = create.rand(shape, { dtype = "f32", device = name, seed = 1 })
    args[2] = create.zeros(shape, { dtype = "f32", device = name })
    local workload = { args = args, has_args = true, disposable = true }
    return body { run = copy, workload = workload, is_yardstick = true }
  end, function()
    storage.free(args)
  end)
end

---@param candidate ropelab.Candidate
---@param mode string
---@param device_id integer
---@param budget_us number
---@return ropelab.Timing? # nil if it failed
local function time(candidate, mode, device_id, budget_us)
  local plan = {
    mode = mode,
    device = device_id,
    precision = PRECISION,
    budget_us = budget_us,
    same_within = 0,
  }
  return engine.measure({ candidate }, plan)[1].timing
end

---@param key string
---@param measure fun(): ropelab.Timing?
---@return number? # the least median so far
local function remembered_us(key, measure)
  local entry = known[key]
  if not entry or entry.is_doubtful then
    local timing = measure()
    known[key] = timing
        and {
          median_us = math.min(timing.median_us, entry and entry.median_us or math.huge),
          is_confirmed = entry ~= nil,
          is_doubtful = not entry and warnings.find(timing.warnings, "speed_changed") ~= nil,
        }
      or entry
  end
  return known[key] and known[key].median_us
end

---The time that a mode reads for an empty kernel.
---@param mode string
---@param device_id integer
---@return number?
function limits.floor_us(mode, device_id)
  return remembered_us(mode .. " " .. device_id, function()
    local function empty()
      native.check(C.rl_device_spin(device_id, 0))
    end
    local candidate = { run = empty, workload = { args = {}, has_args = false } }
    return time(candidate, mode, device_id, FLOOR_BUDGET_US)
  end)
end

---@param device_id integer
---@return number
local function longest_copy_bytes(device_id)
  local info = device.describe(device.name(device_id))
  local caches = device_id == C.RL_CPU and CPU_CACHES or GPU_CACHES
  return math.min(info.cache_bytes * caches, info.memory_bytes * MAX_MEMORY_SHARE)
end

---@param mode string
---@param device_id integer
---@param bytes number
---@return string
local function copy_key(mode, device_id, bytes)
  return ("%s %d %.0f"):format(mode, device_id, bytes)
end

---The time that a mode reads for a copy that moves `bytes`.
---@param mode string
---@param device_id integer
---@param bytes number above zero
---@return number? # nil if there is no room for the copy
function limits.copy_us(mode, device_id, bytes)
  local moved = math.min(bytes, longest_copy_bytes(device_id))
  local copy_us = remembered_us(copy_key(mode, device_id, moved), function()
    local ok, timing = attempt(limits.with_copy, moved, device_id, function(candidate)
      return time(candidate, mode, device_id, COPY_BUDGET_US)
    end)
    return ok and timing or nil
  end)
  if not copy_us or moved == bytes then
    return copy_us
  end
  local floor_us = limits.floor_us(mode, device_id) or 0
  return floor_us + (copy_us - floor_us) * bytes / moved
end

---The speed of a copy that is far larger than the cache.
---@param device_id integer
---@param is_beaten? boolean the figure seems too low, so it is measured a second time
---@return number?
function limits.memory_gbps(device_id, is_beaten)
  local bytes = longest_copy_bytes(device_id)
  local entry = known[copy_key("steady", device_id, bytes)]
  if is_beaten and entry and not entry.is_confirmed then
    entry.is_doubtful = true
  end
  local copy_us = limits.copy_us("steady", device_id, bytes)
  return copy_us and bytes / copy_us / 1e3
end

---@type table<string, ffi.cdata*> the operations of one call
local peak_flops = {}

---The speed of arithmetic that touches no memory.
---@param device_id integer
---@param kind "fma"|"mma"
---@return number?
function limits.peak_tflops(device_id, kind)
  local key = kind .. " " .. device_id
  peak_flops[key] = peak_flops[key] or ffi.new "double[1]"
  local peak_us = remembered_us(key, function()
    local function compute()
      native.check(C.rl_host_peak(device_id, kind == "mma", peak_flops[key]))
    end
    local candidate = { run = compute, workload = { args = {}, has_args = false } }
    return time(candidate, "warm", device_id, COPY_BUDGET_US)
  end)
  return peak_us and peak_flops[key][0] / peak_us / 1e6
end

return limits
