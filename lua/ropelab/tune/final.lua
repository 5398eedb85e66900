-- Races one point's finalists. They become the implementations of one job, so they are checked,
-- timed in interleaved rounds and checked again just as a sweep's are.
local Row = require "ropelab.results.row"
local attempt = require "ropelab.base.attempt"
local finally = require "ropelab.base.finally"
local isolation = require "ropelab.sweep.isolation"
local jobs = require "ropelab.sweep.job"
local measures = require "ropelab.results.measures"
local native = require "ropelab.base.native"
local runner = require "ropelab.sweep.runner"
local storage = require "ropelab.tensor.storage"
local tables = require "ropelab.base.tables"
local warnings = require "ropelab.timing.warnings"

local final = {}

---@class ropelab.Finalist: ropelab.Measured with its kernels' measures from the search
---@field name string
---@field candidate table

---@param study ropelab.Study
---@param shape ropelab.Params
---@param finalist ropelab.Finalist
---@return ropelab.Entrant
local function enter(study, shape, finalist)
  local job = jobs.read(study.case(tables.merge(shape, { candidate = finalist.candidate })))
  local impl, check = job.impls[1], job.check
  -- The case knows its implementation by its own name, not by the finalist's.
  job.check = check and function(before, after)
    return check(before, after, impl.name)
  end
  ---@param ... any a step and its arguments
  local function isolate(...)
    isolation.rewind() -- or the one that happens to be running would pay for the others' time
    return isolation.part(finalist.name, ...)
  end
  return { name = finalist.name, value = impl.value, job = job, isolate = isolate }
end

---@param entrants ropelab.Entrant[] at least one
---@return ropelab.Job
local function join(entrants)
  local job = tables.merge(entrants[1].job, { impls = entrants, skip = {}, constants = {} })
  job.workload = tables.merge(job.workload)
  for _, entrant in ipairs(entrants) do
    for name, constant in pairs(entrant.job.constants) do
      job.constants[entrant.name .. " " .. name] = constant
    end
    -- One copy is timed beside them all, so it must stand for each.
    if entrant.job.workload.bytes ~= job.workload.bytes or entrant.job.passes ~= job.passes then
      job.workload.bytes = nil
    end
  end
  return job
end

---Races finalists that are all in memory at once.
---@param study ropelab.Study
---@param shape ropelab.Params
---@param finalists ropelab.Finalist[]
---@return ropelab.Row[] # in the finalists' order
local function heat(study, shape, finalists)
  local rows, entrants, places = {}, {}, {}
  finally(function()
    for i, finalist in ipairs(finalists) do
      isolation.rewind()
      local ok, entrant = attempt(isolation.part, finalist.name, enter, study, shape, finalist)
      if ok then
        entrants[#entrants + 1], places[#places + 1] = entrant, i
      else
        rows[i] = Row.new(study.name, shape, finalist.name)
        Row.record_error(rows[i], entrant)
      end
    end
    for i, row in ipairs(entrants[1] and runner.job(study, shape, join(entrants)) or {}) do
      rows[places[i]] = row
    end
  end, function()
    for _, entrant in ipairs(entrants) do
      storage.free(entrant.job.disposable and entrant.job.workload.args or {})
    end
  end)
  return rows
end

---@param rows ropelab.Row[]
---@param status string
---@return boolean
local function has(rows, status)
  for _, row in ipairs(rows) do
    if row.status == status then
      return true
    end
  end
  return false
end

---Running out of memory in company is no fault of a finalist, so then each is timed alone.
---@param study ropelab.Study
---@param shape ropelab.Params
---@param finalists ropelab.Finalist[]
---@return ropelab.Row[]
local function race_all(study, shape, finalists)
  local shortages = native.shortages
  local rows = heat(study, shape, finalists)
  local is_short = native.shortages > shortages
  for _, row in ipairs(rows) do
    is_short = is_short or row.reason == "not enough memory" -- Lua's own has no other sign
  end
  if #finalists > 1 and is_short and has(rows, "error") then
    for i, finalist in ipairs(finalists) do
      if rows[i].status ~= "wrong" then
        collectgarbage()
        rows[i] = heat(study, shape, { finalist })[1]
        if rows[i].status == "ok" then
          warnings.add(rows[i].warnings, "timed_apart")
        end
      end
    end
  end
  return rows
end

---@param study ropelab.Study
---@param shape ropelab.Params
---@param heats ropelab.Finalist[][] the finalists, then those that stand in if all before them fail
---@return ropelab.Row[] # each named after its candidate
function final.race(study, shape, heats)
  local all = {}
  for _, finalists in ipairs(heats) do
    local rows = race_all(study, shape, finalists)
    for i, row in ipairs(rows) do
      measures.copy_usage(finalists[i], row)
      all[#all + 1] = row
    end
    if has(rows, "ok") then
      break
    end
  end
  if #all == 0 then
    all[1] = Row.new(study.name, shape)
    Row.record_error(all[1], "every candidate was rejected")
  end
  return all
end

return final
