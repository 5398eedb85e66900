-- The public face of timing.
local engine = require "ropelab.timing.engine"
local native = require "ropelab.native"
local plan = require "ropelab.timing.plan"
local validate = require "ropelab.validate"

local timing = {}

local BENCH_OPTIONS = validate.set(plan.OPTIONS, { "args", "bytes", "flops" })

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
  local trial =
    engine.measure({ candidate }, plan.complete(plan.read("rl.bench", options), candidate))[1]
  if trial.failed then
    error(trial.failure, 0)
  end
  return trial.timing
end

---A monotonic host clock, in microseconds. It does not wait for a GPU.
---@return number
function timing.clock_us()
  return native.C.rl_clock_us()
end

return timing
