-- The options that say how to time, which every function that times shares.
local device = require "ropelab.base.device"
local errors = require "ropelab.base.errors"
local native = require "ropelab.base.native"
local validate = require "ropelab.base.validate"
local watch = require "ropelab.timing.watch"

local plan = {}

---@class ropelab.Sampler
---@field prepare? fun() runs once, after the warm-up
---@field sample fun(doubts: string[]): number microseconds a call; may add warnings
---@field conclude? fun(doubts: string[]) runs after the last sample; may add warnings
---@field close? fun() runs even if `prepare` failed

---@class ropelab.Mode
---@field sampler fun(run: function, ring: ropelab.Ring, plan: ropelab.TimingPlan): ropelab.Sampler
---@field copies? fun(workload: ropelab.Workload, plan: ropelab.TimingPlan): integer default 1
---@field needs_gpu? boolean
---@field timed_in? "graph"|"stream" on a GPU it sees only this, of the library's own stream
---@field evicts? boolean it keeps the arguments out of cache
---@field skips_gpu_work? boolean it does not wait for a GPU
---@field review? fun(trial: ropelab.Trial, device_id: integer) adds the mode's own warnings

---@type table<string, ropelab.Mode>
plan.modes = {
  cold = require "ropelab.timing.modes.cold",
  graph = require "ropelab.timing.modes.graph",
  host = require "ropelab.timing.modes.host",
  steady = require "ropelab.timing.modes.steady",
  wall = require "ropelab.timing.modes.wall",
  warm = require "ropelab.timing.modes.warm",
}

plan.OPTIONS = { "mode", "device", "precision", "budget_us", "same_within", "counters" }
plan.WORKLOAD_OPTIONS = { "args", "bytes", "flops" }

---@class ropelab.TimingOptions
---@field mode? "steady"|"cold"|"warm"|"graph"|"host"|"wall" default: steady with `args`, else cold
---@field device? string the device whose time is read; default: where the work is
---@field precision? number stop once the median is known to within this share; default 0.01
---@field budget_us? number or after sampling each function for about this long; default 250000
---@field same_within? number in a race or sweep, a smaller difference is `same`; default 0.01
---@field counters? boolean also read the GPU's counters, in further calls

---@class ropelab.TimingPlan
---@field mode string
---@field device integer
---@field precision number
---@field budget_us number
---@field same_within number
---@field counters? boolean

---@param where string
---@param mode? string
---@param device_id? integer
local function require_applicable(where, mode, device_id)
  if mode and plan.modes[mode].needs_gpu and device_id == native.C.RL_CPU then
    errors.raise('%s: mode "%s" needs a GPU, and the work is on cpu; try "warm"', where, mode)
  end
end

---Checks the options, and gives those that are known before there is anything to time.
---@param where string
---@param options ropelab.TimingOptions
---@return table # a plan that may lack `mode` and `device`
function plan.read(where, options)
  local draft = { where = where, mode = options.mode, precision = 0.01, budget_us = 250000 }
  if options.mode ~= nil then
    validate.choice(where, "mode", options.mode, plan.modes)
  end
  if options.device ~= nil then
    draft.device = device.id(options.device, where)
  end
  for _, name in ipairs { "precision", "budget_us" } do
    if options[name] ~= nil then
      draft[name] = validate.positive(where, name, options[name])
    end
  end
  draft.same_within = options.same_within == nil and 0.01
    or validate.number(where, "same_within", options.same_within, 0)
  draft.counters = validate.flag(where, "counters", options.counters)
  require_applicable(where, draft.mode, draft.device)
  return draft
end

---@class ropelab.Workload
---@field args any[]
---@field has_args boolean false where `args` was left out
---@field bytes? number
---@field flops? number
---@field disposable? boolean the arguments themselves may be overwritten

---Checks the description of what one call works on.
---@param where string
---@param source { args?: any[], bytes?: number, flops?: number }
---@return ropelab.Workload
function plan.workload(where, source)
  ---@type table<string, any>
  local workload = { args = {}, has_args = source.args ~= nil }
  if workload.has_args then
    workload.args = validate.list(where, "args", source.args)
  end
  for _, name in ipairs { "bytes", "flops" } do
    if source[name] ~= nil then
      workload[name] = validate.number(where, name, source[name], 0)
    end
  end
  return workload
end

---Settles what the options left open, from a function to be timed. It may call the function.
---@param draft table from `plan.read`
---@param candidate ropelab.Candidate
---@return ropelab.TimingPlan
function plan.complete(draft, candidate)
  local complete = {
    mode = draft.mode or candidate.workload.has_args and "steady" or "cold",
    device = draft.device or watch.device(candidate.run, candidate.workload.args),
    precision = draft.precision,
    budget_us = draft.budget_us,
    same_within = draft.same_within,
    counters = draft.counters,
  }
  require_applicable(draft.where, complete.mode, complete.device)
  return complete
end

---Whether a time covers the work itself, so that a rate or a copy's time means something beside it.
---@param complete ropelab.TimingPlan
---@return boolean
function plan.times_work(complete)
  return complete.device == native.C.RL_CPU or not plan.modes[complete.mode].skips_gpu_work
end

return plan
