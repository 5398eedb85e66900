-- Says whose stray write a change in guarded memory is, and on which side of that tensor it lies.
local bytes = require "ropelab.check.bytes"
local compare = require("ropelab.check.verdict").compare
local dtype = require "ropelab.base.dtype"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local storage = require "ropelab.tensor.storage"

local damage = {}

---@class ropelab.Damage
---@field ok false
---@field cause "changed_input"|"stray_write"
---@field reason string
---@field offset? integer of a changed element, from the first element of the argument

---@class ropelab.GuardHit
---@field block ropelab.GuardedBlock
---@field place integer the changed byte nearest the body, counted from the body's first
---@field gap integer the bytes between the two
---@field is_crossed? boolean the block's other guard is hit too

damage.CHANGED_INPUT = "it changed %s, which is an input"

local BEFORE, PAST = "before the start of ", "past the end of "
local EXACT = { atol = 0, rtol = 0 }
-- A write this near a tensor is its own, whatever lies beyond the guard.
local NEAR_BYTES = 4096

---The argument in the block that a byte is nearest to. Those that are written come first.
---@param block ropelab.GuardedBlock
---@param place integer a byte, counted from the body's first
---@return string name
---@return integer offset in elements, from its first
---@return string? side nil from its first element to its last
local function locate(block, place)
  local least, name, offset, side = math.huge, "", 0, nil
  for _, member in ipairs(block.members) do
    local tensor, last = member.given, 0
    for dim, size in ipairs(tensor.shape) do
      last = last + (size - 1) * tensor.strides[dim]
    end
    local at = math.floor(place / dtype.size(tensor.dtype)) - storage.offset(tensor)
    local distance = math.max(0, -at, at - last)
    if distance < least and (member.is_written or #block.written == 0) then
      least, name, offset = distance, member.name, at
      side = at < 0 and BEFORE or at > last and PAST or nil
    end
  end
  return name, offset, side
end

---@param block ropelab.GuardedBlock
---@param place integer of a byte of its body that changed
---@return ropelab.Damage
function damage.in_body(block, place)
  local name, offset, side = locate(block, place)
  local is_input = #block.written == 0
  local template = is_input and damage.CHANGED_INPUT
    or "it wrote to the storage of %s, outside its elements"
  return {
    ok = false,
    cause = is_input and "changed_input" or "stray_write",
    reason = template:format(name) .. (side and ": " .. side .. name or ""),
    offset = offset,
  }
end

---@param block ropelab.GuardedBlock
---@param hits ropelab.GuardHit[] gains one for each of its guards that changed
local function add_hits(block, hits)
  local count, slack = block.body:numel(), compare(block.slack, block.slack_mark, EXACT)
  local past = slack.mismatches > 0 and slack.worst.index[1] - 1
    or bytes.find_change(block.after, block.mark)
      and slack.count + bytes.nearest_change(block.after, block.mark)
  local before = bytes.find_change(block.before, block.mark)
    and block.before:numel() - 1 - bytes.nearest_change(block.before, block.mark, true)
  local is_crossed = past ~= nil and before ~= nil
  if past then
    hits[#hits + 1] = { block = block, place = count + past, gap = past, is_crossed = is_crossed }
  end
  if before then
    hits[#hits + 1] = { block = block, place = -1 - before, gap = before, is_crossed = is_crossed }
  end
end

---A long overrun goes on into a neighbour's guard, from the far side. So the likeliest source is
---hit next to its body, is an argument that is written, and is not hit on both sides.
---@param hit ropelab.GuardHit
---@return number # lower for a likelier one
local function rank(hit)
  return (hit.gap < NEAR_BYTES and 0 or 4)
    + (#hit.block.written > 0 and 0 or 2)
    + (hit.is_crossed and 1 or 0)
    + hit.gap / hit.block.whole:numel()
end

---@param block ropelab.GuardedBlock
---@return number # the address of its body
local function address(block)
  local data = handle.of("guard", "body", block.body).data
  return tonumber(ffi.cast("uintptr_t", data)) --[[@as number]]
end

---A write far out in an input's guard has more likely jumped the guard of the output beyond it.
---@param hit ropelab.GuardHit
---@param blocks ropelab.GuardedBlock[]
---@return ropelab.GuardedBlock
---@return integer place
local function source_of(hit, blocks)
  for _, block in ipairs(hit.gap >= NEAR_BYTES and #hit.block.written == 0 and blocks or {}) do
    local place = address(hit.block) + hit.place - address(block)
    local distance = place < 0 and -place or place - block.body:numel()
    local reach = block.before:numel() + hit.block.before:numel()
    if #block.written > 0 and (place < 0) ~= (hit.place < 0) and distance <= reach then
      return block, place
    end
  end
  return hit.block, hit.place
end

---@param blocks ropelab.GuardedBlock[]
---@return ropelab.Damage? # nil if every guard is intact
function damage.in_guards(blocks)
  local hits, likeliest = {}, nil
  for _, block in ipairs(blocks) do
    add_hits(block, hits)
  end
  for _, hit in ipairs(hits) do
    likeliest = likeliest and rank(likeliest) <= rank(hit) and likeliest or hit
  end
  if not likeliest then
    return nil
  end
  local block, place = source_of(likeliest, blocks)
  local name, offset = locate(block, place)
  local reason = "it wrote " .. (place < 0 and BEFORE or PAST) .. name
  return { ok = false, cause = "stray_write", reason = reason, offset = offset }
end

return damage
