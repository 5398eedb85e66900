-- The options that say how to time, which every function that times shares.
local device = require "ropelab.device"
local validate = require "ropelab.validate"
local watch = require "ropelab.timing.watch"

local plan = {}

---@class ropelab.Sampler
---@field prepare? fun() runs once, after the warm-up
---@field sample fun(doubts: string[]): number microseconds a call; may add warnings
---@field close? fun() runs even if `prepare` failed

---@class ropelab.Mode
---@field copies fun(workload: ropelab.Workload, device_id: integer): integer
---@field sampler fun(run: function, ring: ropelab.Ring, device_id: integer): ropelab.Sampler
---@field review? fun(trial: ropelab.Trial, device_id: integer) adds the mode's own warnings

---@type table<string, ropelab.Mode>
plan.modes = {
  cold = require "ropelab.timing.modes.cold",
  steady = require "ropelab.timing.modes.steady",
}

plan.OPTIONS = { "mode", "device", "precision", "budget_us" }

---@class ropelab.TimingOptions
---@field mode? "steady"|"cold" default: steady with `args`, cold without
---@field device? string the device whose time is read; default: where the work is
---@field precision? number stop once the median is known to within this share; default 0.01
---@field budget_us? number or after sampling each function for about this long; default 250000

---@class ropelab.TimingPlan
---@field mode string
---@field device integer
---@field precision number
---@field budget_us number

---Checks the options, and gives those that are known before there is anything to time.
---@param where string
---@param options ropelab.TimingOptions
---@return table # a plan that may lack `mode` and `device`
function plan.read(where, options)
  local draft = { mode = options.mode, precision = 0.01, budget_us = 250000 }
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
  return {
    mode = draft.mode or candidate.workload.has_args and "steady" or "cold",
    device = draft.device or watch.device(candidate.run, candidate.workload.args),
    precision = draft.precision,
    budget_us = draft.budget_us,
  }
end

return plan
