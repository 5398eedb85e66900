-- Times a job's implementations beside a copy that moves as many bytes.
local create = require "ropelab.tensor.create"
local device = require "ropelab.device"
local engine = require "ropelab.timing.engine"
local finally = require "ropelab.timing.finally"
local plan = require "ropelab.timing.plan"
local storage = require "ropelab.tensor.storage"

local measure = {}

---@param from ropelab.Tensor
---@param to ropelab.Tensor
local function copy(from, to)
  to:copy(from)
end

---A copy that reads half of the bytes and writes the other half.
---@param bytes number
---@param device_id integer
---@return ropelab.Candidate
local function copy_candidate(bytes, device_id)
  local shape, name = { math.ceil(bytes / 8) }, device.name(device_id)
  local args = {
    create.rand(shape, { dtype = "f32", device = name, seed = 1 }),
    create.zeros(shape, { dtype = "f32", device = name }),
  }
  return { run = copy, workload = { args = args, has_args = true, disposable = true } }
end

---@param job ropelab.Job
---@param impls ropelab.Entry[] at least one
---@param draft table the sweep's timing options
---@return ropelab.Trial[] trials one for each implementation
---@return number? copy_us nil if the job moves no bytes, or the copy failed
function measure.job(job, impls, draft)
  local candidates, bytes = {}, job.workload.bytes or 0
  for i, impl in ipairs(impls) do
    candidates[i] = { run = impl.value, workload = job.workload }
  end
  local timing_plan = plan.complete(draft, candidates[1])
  if bytes == 0 then
    return engine.measure(candidates, timing_plan)
  end

  local limit = copy_candidate(bytes / job.passes, timing_plan.device)
  candidates[#candidates + 1] = limit
  local trials = finally(function()
    return engine.measure(candidates, timing_plan)
  end, function()
    storage.free(limit.workload.args)
  end)
  local timing = table.remove(trials).timing
  return trials, timing and timing.median_us * job.passes
end

return measure
