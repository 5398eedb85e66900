-- Tries one candidate at one point, and notes what its kernels take.
local errors = require "ropelab.base.errors"
local measures = require "ropelab.results.measures"
local native = require "ropelab.base.native"
local observer = require "ropelab.kernel.observer"
local runner = require "ropelab.sweep.runner"
local tables = require "ropelab.base.tables"

---@param row ropelab.Row gets the most that any of the kernels takes
---@param kernels table<ropelab.Kernel, true>
local function record_usage(row, kernels)
  for kernel in pairs(kernels) do
    local info = kernel:info()
    for _, measure in ipairs(measures.of_kernels()) do
      local amount = info[measure.name]
      row[measure.name] = amount and math.max(amount, row[measure.name] or 0) or row[measure.name]
    end
  end
end

---@param study ropelab.Study
---@param trial ropelab.Params
---@param on_miss fun(miss: ropelab.Miss, in_call: boolean) before a source is compiled
---@return ropelab.Row[] # just one
local function try(study, trial, on_miss)
  local made, launched = {}, {}

  ---@param in_call boolean else in the case, whose own launches only prepare the inputs
  ---@param body function
  ---@param ... any
  ---@return any
  local function observe(in_call, body, ...)
    return observer.during(function(event, subject)
      if event == "missed" then
        on_miss(subject, in_call)
      elseif event == "made" or in_call then
        (event == "made" and made or launched)[subject] = true
      end
    end, body, ...)
  end
  local observed = tables.merge(study, {
    case = function(point)
      return observe(false, study.case, point)
    end,
    around_call = function(...)
      return observe(true, ...)
    end,
  })
  local rows = runner.point(observed, trial)
  if #rows > 1 then
    errors.raise("rl.tune: the case must give one implementation, but gave %d", #rows)
  elseif not native.faulted then
    record_usage(rows[1], next(launched) and launched or made)
  end
  return rows
end

return try
