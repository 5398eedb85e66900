-- The time that a sampled search may take. Each row says how much had gone when it was made, and
-- the search stops by that alone, so a restart or `--resume` stops where the first process did.
local host = require "ropelab.host"
local journal = require "ropelab.sweep.journal"

---@class ropelab.Budget
---@field sweep integer its number
---@field seconds number
---@field group integer it may stop after every so many points
---@field spent_s number by the latest rows
---@field origin? number when the search would have begun, had it never paused
local Budget = {}
Budget.__index = Budget

---@param record ropelab.SweepRecord as it was first made, so that its budget holds to the end
---@return ropelab.Budget? # nil if it has none
function Budget.new(record)
  local sample = record.outline.sample or {}
  local self = { sweep = record.number, seconds = sample.max_seconds, group = sample.group }
  self.spent_s, self.origin = 0, journal.past.origins[record.number]
  return self.seconds and setmetatable(self, Budget)
end

---Call before a point runs. The clock runs on through a crash or a time-out.
function Budget:start()
  if not self.origin then
    self.origin = host.seconds() - self.spent_s
    journal.add("clocked", self.sweep, self.origin)
  end
end

---@return number
function Budget:elapsed_s()
  return self.origin and host.seconds() - self.origin or self.spent_s
end

---@param index integer of a point that is finished, now or earlier
---@param rows ropelab.Row[] its own
---@return boolean
function Budget:ends_at(index, rows)
  self.spent_s = rows[1].search_s or self.spent_s
  return index % self.group == 0 and self.spent_s >= self.seconds
end

return Budget
