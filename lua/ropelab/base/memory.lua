-- Keeps tensors' memory bounded. The collector sees only their small handles, so left alone it
-- would let dropped tensors pile up.
local device = require "ropelab.base.device"
local native = require "ropelab.base.native"

local C = native.C

local memory = {}

-- A collection is due when the bytes in use have doubled, and grown by at least this much.
local MIN_GROWTH = 256 * 2 ^ 20
-- Under NVIDIA's tools the count matters too: memcheck slows each launch for every tensor there is.
local MAX_UNCOLLECTED = C.rl_is_profiled() and 512 or math.huge
local uncollected = 0

---@type table<integer, number> the least in use on each device since its last collection
local low_water = {}

---@param id integer
---@return number
local function in_use_on(id)
  return tonumber(C.rl_memory_in_use(id)) --[[@as number]]
end

---Compiled traces hold the tensors that they were specialised on, so they go too.
function memory.collect_everything()
  jit.flush()
  collectgarbage()
end

---The bytes held by live tensors.
---@param name? string a device; by default, all of them
---@return integer
function memory.in_use(name)
  if name ~= nil then
    return in_use_on(device.id(name, "rl.memory_in_use"))
  end
  local total = 0
  for id in pairs(low_water) do
    total = total + in_use_on(id)
  end
  return total
end

---Call before an allocation: collects if dropped tensors may have piled up.
---@param id integer the device
function memory.make_room(id)
  local used = in_use_on(id)
  local low = math.min(low_water[id] or used, used)
  uncollected = uncollected + 1
  if used > low + math.max(low, MIN_GROWTH) or uncollected > MAX_UNCOLLECTED then
    collectgarbage()
    low, uncollected = in_use_on(id), 0
  end
  low_water[id] = low
end

local largest_allowed = math.huge
local TOO_LARGE = {}

---Runs `body`, but gives it up when it asks for one tensor of more than `bytes`.
---@param bytes number
---@param body fun(): any
---@return any # the body's first result; nil if it was given up
function memory.with_limit(bytes, body)
  local before = largest_allowed
  largest_allowed = bytes
  local ok, result = pcall(body)
  largest_allowed = before
  if not ok and result ~= TOO_LARGE then
    error(result, 0)
  end
  return ok and result or nil
end

---Call before an allocation, to keep to that limit.
---@param ndim integer
---@param sizes any a C array
---@param dtype_id integer
function memory.admit(ndim, sizes, dtype_id)
  if largest_allowed < math.huge then
    local bytes = C.rl_dtype_size(dtype_id)
    for dim = 0, ndim - 1 do
      bytes = bytes * tonumber(sizes[dim])
    end
    if bytes > largest_allowed then
      error(TOO_LARGE)
    end
  end
end

---Calls a C function that allocates. If memory runs out, collects and calls it once more.
---@param where string
---@param allocating function returns a status
---@param ... any its arguments
function memory.call(where, allocating, ...)
  local status = allocating(...)
  if status == C.RL_ERROR_MEMORY then
    memory.collect_everything()
    status = allocating(...)
  end
  native.check(status, where)
end

---Frees what a piece of work left behind. A collection costs in proportion to Lua's heap, so it
---waits until the leftovers outweigh that, which keeps a long run of small pieces linear.
---@param in_use_before number what `in_use()` gave before the work
function memory.reclaim(in_use_before)
  if memory.in_use() - in_use_before > collectgarbage "count" * 1024 then
    collectgarbage()
    if memory.in_use() - in_use_before > MIN_GROWTH then
      memory.collect_everything()
    end
  end
end

return memory
