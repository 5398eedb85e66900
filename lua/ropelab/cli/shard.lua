-- Reads `--shard`.
local status = require "ropelab.base.status"

---@class ropelab.Shard
---@field index integer from 1
---@field count integer

local MOST_DIGITS = 9

---@param text? string
---@return integer?
local function whole_number(text)
  return text and #text <= MOST_DIGITS and tonumber(text:match "^%d+$") or nil
end

---@param suffix string
---@param default? integer without one, the variable is required
---@return integer
local function array_variable(suffix, default)
  local name = "SLURM_ARRAY_TASK_" .. suffix
  local text = os.getenv(name)
  if not text and not default then
    status.stop(status.USAGE, "--shard slurm: %s is not set; submit with sbatch --array", name)
  elseif text and not whole_number(text) then
    status.stop(status.USAGE, '--shard slurm: %s must be a whole number, got "%s"', name, text)
  end
  return whole_number(text) or default --[[@as integer]]
end

---@return ropelab.Shard
local function from_slurm()
  local id, count, first = array_variable "ID", array_variable "COUNT", array_variable "MIN"
  local step = array_variable("STEP", 1)
  local last = array_variable("MAX", first + (count - 1) * step)
  local index = (id - first) / step + 1
  local is_even = math.floor((last - first) / step) + 1 == count and index % 1 == 0
  if not is_even or index < 1 or index > count then
    local template = "--shard slurm: the array must be one range, such as 0-7 or 10-40:10, but "
      .. "this is task %d of %d tasks from %d to %d with step %d; use --shard I/N"
    status.stop(status.USAGE, template, id, count, first, last, step)
  end
  return { index = index, count = count }
end

---@param text string "I/N" or "slurm"
---@return ropelab.Shard
local function read(text)
  if text == "slurm" then
    return from_slurm()
  end
  local index, count = whole_number(text:match "^(.*)/"), whole_number(text:match "/(.*)$")
  if not (index and count) or index < 1 or index > count then
    status.stop(status.USAGE, '--shard must be I/N with I from 1 to N, or slurm, got "%s"', text)
  end
  return { index = index, count = count }
end

return read
