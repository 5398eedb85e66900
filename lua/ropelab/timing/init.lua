-- The public face of timing.
local device = require "ropelab.base.device"
local engine = require "ropelab.timing.engine"
local native = require "ropelab.base.native"
local plan = require "ropelab.timing.plan"
local review = require "ropelab.timing.review"
local validate = require "ropelab.base.validate"

local timing = { race = require "ropelab.timing.race" }

local BENCH_OPTIONS = validate.set(plan.OPTIONS, plan.WORKLOAD_OPTIONS)
BENCH_OPTIONS.same_within = nil -- one function has no ratio
local SPIN_OPTIONS = validate.set { "device" }

---@class ropelab.BenchOptions: ropelab.TimingOptions
---@field args? any[] the function's arguments; it gets copies of the tensors, so they never change
---@field bytes? number the bytes that one call reads and writes, for `gbps`
---@field flops? number the operations of one call, for `tflops`

---Times a function. An error in the function reaches the caller.
---@param run function
---@param options? ropelab.BenchOptions
---@return ropelab.Timing
function timing.bench(run, options)
  validate.type("rl.bench", "the first argument", run, "function")
  options = validate.options("rl.bench", options, BENCH_OPTIONS)
  local candidate = { run = run, workload = plan.workload("rl.bench", options) }
  local complete = plan.complete(plan.read("rl.bench", options), candidate)
  local trials = engine.measure({ candidate }, complete)
  engine.raise_failure(trials)
  review.trials(trials, complete)
  return trials[1].timing
end

---Keeps a device busy for a known time, to check a timer with. On a GPU it launches a kernel and
---returns at once; 0 launches an empty one.
---@param duration_us number at most a minute
---@param options? { device?: string }
function timing.spin(duration_us, options)
  validate.number("rl.spin", "duration_us", duration_us, 0)
  local device_id = device.id(validate.options("rl.spin", options, SPIN_OPTIONS).device, "rl.spin")
  native.check(native.C.rl_device_spin(device_id, duration_us), "rl.spin")
end

---A monotonic host clock, in microseconds. It does not wait for a GPU.
---@return number
function timing.clock_us()
  return native.C.rl_clock_us()
end

return timing
