-- Copies of a function's arguments, used in turn. They keep the caller's tensors unchanged.
local native = require "ropelab.base.native"
local storage = require "ropelab.tensor.storage"

---@class ropelab.Ring
---@field copies any[][]
---@field mark ffi.cdata* storage older than this was not made by the ring
---@field borrowed? any[] the caller's own arguments, where they serve as the first copy
---@field private cursor integer
local Ring = {}
Ring.__index = Ring

---An empty ring.
---@return ropelab.Ring
function Ring.new()
  return setmetatable({ copies = {}, cursor = 0, mark = native.C.rl_watch_mark() }, Ring)
end

---@param workload ropelab.Workload
---@param count integer
function Ring:fill(workload, count)
  self.borrowed = workload.disposable and workload.args or nil
  self.copies[1] = self.borrowed
  for i = #self.copies + 1, count do
    self.copies[i] = storage.replicate(workload.args)
  end
end

function Ring:rewind()
  self.cursor = 0
end

---Calls `run` several times, each on the copy that has rested longest.
---@param run function
---@param calls integer
function Ring:call(run, calls)
  local copies = self.copies
  for _ = 1, calls do
    self.cursor = self.cursor % #copies + 1
    run(unpack(copies[self.cursor]))
  end
end

function Ring:free()
  for _, copy in ipairs(self.copies) do
    if copy ~= self.borrowed then
      storage.free(copy)
    end
  end
  self.copies = {}
end

return Ring
