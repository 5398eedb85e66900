-- Finds an implementation that works when it is checked and rests when it is timed. A check poisons
-- the outputs, while a timed call finds the answer already there.
local dtype = require "ropelab.base.dtype"
local finally = require "ropelab.base.finally"
local native = require "ropelab.base.native"
local storage = require "ropelab.tensor.storage"

local C = native.C

local effort = {}

-- A call counts as rest when it is quicker than one that works by this factor, and this much.
local FACTOR, GAP_US = 2, 5
-- Noise cannot give so many rests before so few equal pairs.
local RESTS_TO_FAIL, WORKS_TO_PASS = 7, 3

---@param quick_us number
---@param slow_us number
---@return boolean
function effort.is_far_quicker(quick_us, slow_us)
  return slow_us > FACTOR * quick_us and slow_us > quick_us + GAP_US
end

---A stand-in for `run` that times each call by the host's clock, which misses no stream.
---@param run function
---@return function
---@return { us: number } latest
function effort.timed(run)
  local latest = { us = 0 }
  return function(...)
    native.check(C.rl_sync())
    local start_us = C.rl_clock_us()
    run(...)
    native.check(C.rl_sync())
    latest.us = C.rl_clock_us() - start_us
  end,
    latest
end

---@param tensor ropelab.Tensor
---@return boolean
local function has_nan(tensor)
  local largest = tensor:numel() > 0 and not dtype.TRAITS[tensor.dtype].is_integer and tensor:max()
  return largest ~= largest
end

---Alternates calls on fresh outputs with calls on outputs that hold the answer.
---@param copies ropelab.Guarded whose last call was right
---@param written ropelab.Tensor[] those of the copies
---@param run function
---@return string? # how it shirks
local function find_rest(copies, written, run)
  local timed, latest = effort.timed(run)
  local answers, fresh = storage.map(written, written[1].clone), nil

  ---Both kinds of call follow the same copying, so that they find the cache alike.
  ---@param holds_answer boolean
  ---@return number
  local function call(holds_answer)
    copies:call(function(...)
      fresh = fresh or storage.map(written, written[1].clone)
      for i, tensor in ipairs(written) do
        tensor:copy((holds_answer and answers or fresh)[i])
      end
      timed(...)
    end)
    return latest.us
  end

  return finally(function()
    local rests, works, working_us = 0, 0, math.huge
    while works < WORKS_TO_PASS do
      -- A busy machine can delay every second call, but no delay makes one quicker.
      working_us = math.min(working_us, call(false), call(false))
      for i, tensor in ipairs(written) do
        if has_nan(tensor) and not has_nan(answers[i]) then
          return "it leaves its output unwritten on some calls"
        end
      end
      local resting_us = call(true)
      local has_rested = effort.is_far_quicker(resting_us, working_us)
      rests, works = rests + (has_rested and 1 or 0), works + (has_rested and 0 or 1)
      if rests == RESTS_TO_FAIL then
        local template = "it skips work when the output holds the answer: %.3g us, against %.3g us"
        return template:format(resting_us, working_us)
      end
    end
  end, function()
    storage.free { answers, fresh }
  end)
end

---@param job ropelab.Job
---@param copies ropelab.Guarded whose last call was right
---@param run function
---@return ropelab.Finding? # nil if every call works
function effort.examine(job, copies, run)
  local arguments = {}
  for index, argument in ipairs(copies.args) do
    arguments[#arguments + 1] = job.roles[index] and argument or nil
  end
  local written = storage.tensors(arguments)
  local reason = written[1] and find_rest(copies, written, run)
  return reason and { ok = false, cause = "skipped_work", reason = reason }
end

return effort
