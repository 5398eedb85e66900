-- Learns where a function works, and on what, by watching one call.
local device = require "ropelab.base.device"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local finally = require "ropelab.base.finally"
local native = require "ropelab.base.native"
local storage = require "ropelab.tensor.storage"

local C = native.C

local watch = {}

---@param run function
---@param args any[]
---@param mark ffi.cdata*|integer
---@return integer? device_id where the call worked, if it touched a tensor
---@return number old_bytes its largest tensor that is older than the mark
local function observe(run, args, mark)
  ---@type any
  local seen = ffi.new "rl_watch"
  C.rl_watch_begin(mark)
  finally(function()
    run(unpack(args))
  end, function()
    C.rl_watch_end(seen)
  end)
  local touched = seen.touched_cpu or seen.touched_gpu ~= C.RL_CPU
  return touched and seen.touched_gpu or nil, tonumber(seen.largest_old_bytes) --[[@as number]]
end

---The device to time: that of the arguments, a GPU first; else where a call works, or the default.
---@param run function
---@param args any[]
---@return integer device_id
function watch.device(run, args)
  local tensors = storage.tensors(args)
  for _, tensor in ipairs(tensors) do
    if tensor.device ~= "cpu" then
      return device.id(tensor.device)
    end
  end
  if #tensors > 0 then
    return C.RL_CPU
  end
  return observe(run, storage.replicate(args), 0) or device.id(nil)
end

---Makes one call, and refuses a function whose work the device's clock would miss.
---@param run function
---@param ring ropelab.Ring
---@param device_id integer
---@return number # the bytes of its largest tensor outside the arguments; 0 if not known
function watch.first_call(run, ring, device_id)
  local args = ring.copies[#ring.copies]
  local worked_on, old_bytes = observe(run, args, ring.mark)
  if worked_on and worked_on ~= device_id then
    errors.raise(
      'the timed function works on %s but is timed on %s; set device = "%s"',
      device.name(worked_on),
      device.name(device_id),
      device.name(worked_on)
    )
  end
  return args == ring.borrowed and 0 or old_bytes
end

return watch
