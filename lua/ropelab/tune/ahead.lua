-- Compiles a search's candidates in parallel. Only running a candidate shows what it compiles, so a
-- trial that misses the cache is broken off, and the next ones are rehearsed as far as their own
-- misses. Those sources are compiled together, and the trial starts again.
local attempt = require "ropelab.base.attempt"
local compilers = require "ropelab.tune.compilers"
local create = require "ropelab.tensor.create"
local device = require "ropelab.base.device"
local finally = require "ropelab.base.finally"
local guard = require "ropelab.check.guard"
local host = require "ropelab.host"
local isolation = require "ropelab.sweep.isolation"
local jobs = require "ropelab.sweep.job"
local journal = require "ropelab.sweep.journal"
local memory = require "ropelab.base.memory"
local observer = require "ropelab.kernel.observer"
local params = require "ropelab.base.params"
local storage = require "ropelab.tensor.storage"
local try = require "ropelab.tune.trial"

local BROKEN_OFF = "broken off, to compile in parallel"
-- A round finds one source of each candidate, and many candidates may share a source.
local MOST_ROUNDS, REHEARSALS_PER_JOB = 4, 8

---@class ropelab.Search
---@field study ropelab.Study
---@field trials ropelab.Params[]
---@field width integer how many to compile at once
---@field asked table<string, true> the sources given to a compiler, by their keys' hashes

---@param search ropelab.Search
---@param miss ropelab.Miss
---@return boolean # it has not been asked for before
local function claim(search, miss)
  local hash = host.fingerprint(miss.key)
  local is_new = not search.asked[hash]
  search.asked[hash] = true
  return is_new
end

---Runs a trial as far as its first miss or, in its implementation, its first launch.
---@param study ropelab.Study
---@param trial ropelab.Params
---@param with_call boolean else only its case
---@return ropelab.Miss?
local function rehearse(study, trial, with_call)
  local miss, job
  ---@type ropelab.Listener
  local function listener(event, subject)
    if (event == "missed" or event == "launched" and job) and observer.can_unwind() then
      miss = event == "missed" and subject or nil
      error(BROKEN_OFF, 0)
    end
  end
  attempt(finally, function()
    job = jobs.read(observer.during(listener, study.case, trial))
    if with_call and not job.skip[job.impls[1].name] then
      guard.with({ args = job.workload.args, roles = job.roles }, function(copies)
        observer.during(listener, job.impls[1].value, unpack(copies.args))
      end)
    end
  end, function()
    storage.free(job and job.disposable and job.workload.args or {})
  end)
  return miss
end

---@param search ropelab.Search
---@param index integer of the trial that was broken off
---@param first ropelab.Miss its own
---@param with_call boolean
local function compile_from(search, index, first, with_call)
  local misses, seen = { first }, { [params.key(search.trials[index].candidate)] = true }
  local left, in_use = REHEARSALS_PER_JOB * search.width, memory.in_use()
  while index < #search.trials and #misses < search.width and left > 0 do
    index = index + 1
    local key = params.key(search.trials[index].candidate)
    if not seen[key] then
      seen[key], left = true, left - 1
      isolation.rewind()
      local miss = rehearse(search.study, search.trials[index], with_call)
      misses[#misses + 1] = miss and claim(search, miss) and miss or nil
      memory.reclaim(in_use)
    end
  end
  device.sync()
  if #misses > 1 and not compilers.run(misses) then
    search.width = 1
  end
end

---@param search ropelab.Search
---@param index integer
---@return ropelab.Row[]
local function run_trial(search, index)
  local rewind_seeds = create.use_seeds(1) -- its inputs must not depend on what was in the cache
  local round = 0
  while true do
    local first, with_call
    round = round + 1
    rewind_seeds()
    local rows = try(search.study, search.trials[index], function(miss, in_call)
      local has_company = search.width > 1 and index < #search.trials and round <= MOST_ROUNDS
      if has_company and observer.can_unwind() and claim(search, miss) then
        first, with_call = miss, in_call
        error(BROKEN_OFF, 0)
      end
    end)
    if not first then
      return rows
    elseif
      not attempt(isolation.part, journal.CHORE, compile_from, search, index, first, with_call)
    then
      search.width = 1
    end
    isolation.rewind()
  end
end

---@param study ropelab.Study
---@param trials ropelab.Params[]
---@param width integer
---@return ropelab.PointRunner # for those trials
return function(study, trials, width)
  local search, places = { study = study, trials = trials, width = width, asked = {} }, {}
  for index, trial in ipairs(trials) do
    places[trial] = index
  end
  return function(trial)
    return run_trial(search, places[trial])
  end
end
