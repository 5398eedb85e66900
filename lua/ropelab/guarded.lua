-- Calls a function on guarded copies of its arguments, and finds what it wrote that it should not.
local compare = require("ropelab.verdict").compare
local create = require "ropelab.tensor.create"
local dtype = require "ropelab.dtype"
local finally = require "ropelab.finally"
local native = require "ropelab.native"
local storage = require "ropelab.tensor.storage"
local validate = require "ropelab.validate"

local guarded = {}

---@class ropelab.Contract what a call may touch
---@field args any[]
---@field roles table<integer, "outputs"|"inouts"> by argument; none for an input
---@field names? string[] of the arguments, for messages
---@field constants? table<string, any> tensors outside `args` that must not change

---@class ropelab.Damage
---@field ok false
---@field cause "changed_input"|"stray_write"
---@field reason string

---@class ropelab.GuardedBlock one storage of the arguments, and its copy between two guards
---@field original ropelab.Tensor
---@field whole ropelab.Tensor
---@field body ropelab.Tensor
---@field guard integer elements on each side
---@field mark number what the guards hold
---@field name string of the argument that is written, else of the first
---@field written { view: ropelab.Tensor, offset: integer, poisoned: boolean }[]
---@field is_read boolean

-- A guard is a share of its storage, in whole units, which keep every address's alignment.
local GUARD_UNIT_BYTES, MAX_GUARD_UNITS, GUARD_SHARE = 2 ^ 16, 256, 1 / 16
-- Integers have no NaN, so they get a value that no likely answer has.
local INTEGER_POISON = { i32 = -0x5A5A5A5A, i64 = -0x5A5A5A5A5A5A }
local NAN = 0 / 0
local EXACT = { atol = 0, rtol = 0 }

---Marks are finite, because arithmetic in place on a NaN may give back the same bits. They differ
---between storages, because a copy that runs over would carry one guard into another.
---@param number integer of the block
---@return integer # exact in every dtype
local function mark_of(number)
  return -(101 + number % 128)
end

---@param tensor ropelab.Tensor
---@param number integer
---@return ropelab.GuardedBlock
local function new_block(tensor, number)
  local original = storage.span(tensor)
  local units = math.ceil(original:nbytes() * GUARD_SHARE / GUARD_UNIT_BYTES)
  local guard_bytes = math.max(1, math.min(units, MAX_GUARD_UNITS)) * GUARD_UNIT_BYTES
  local guard, count = guard_bytes / dtype.size(tensor.dtype), original:numel()
  local whole = create.empty(
    { count + 2 * guard },
    { dtype = tensor.dtype, device = tensor.device }
  )
  local block = { original = original, whole = whole, guard = guard, mark = mark_of(number) }
  block.body, block.written, block.is_read = whole:narrow(1, guard + 1, count), {}, false
  whole:narrow(1, 1, guard):fill(block.mark):free()
  whole:narrow(1, guard + count + 1, guard):fill(block.mark):free()
  return block
end

---@param block ropelab.GuardedBlock
---@return boolean # whether one view may write all of the storage
local function is_all_written(block)
  for _, written in ipairs(block.written) do
    if written.view:is_contiguous() and written.view:numel() == block.body:numel() then
      return true
    end
  end
  return false
end

---Gives `body` what the storage holds before a call, but for the poison.
---@param block ropelab.GuardedBlock
---@param body ropelab.Tensor
local function lay_out(block, body)
  if block.is_read then
    body:copy(block.original)
  elseif not is_all_written(block) then
    body:fill(block.mark) -- what the gaps held might be just what a stray write puts there
  end
end

---@param block ropelab.GuardedBlock
---@param first integer
---@return boolean
local function guard_is_intact(block, first)
  local guard = block.whole:narrow(1, first, block.guard)
  local mark = create.full({ 1 }, block.mark, { dtype = guard.dtype, device = guard.device })
  local marks = mark:expand { block.guard }
  local intact = compare(guard, marks, EXACT).ok
  storage.free { guard, mark, marks }
  return intact
end

---Compares the storage with what it would be had only the written views changed.
---@param block ropelab.GuardedBlock
---@return boolean
local function body_is_intact(block)
  local body = block.body
  if #block.written == 0 then
    return storage.same_bits(body, block.original)
  elseif is_all_written(block) then
    return true
  end
  local expected = create.empty(body.shape, { dtype = body.dtype, device = body.device })
  lay_out(block, expected)
  for _, written in ipairs(block.written) do
    local view = written.view
    expected:as_strided(view.shape, view.strides, written.offset):copy(view):free()
  end
  local intact = storage.same_bits(body, expected)
  expected:free()
  return intact
end

---@param cause string
---@param template string
---@param name string
---@return ropelab.Damage
local function damage(cause, template, name)
  return { ok = false, cause = cause, reason = template:format(name) }
end

---@param block ropelab.GuardedBlock
---@return ropelab.Damage?
local function inspect(block)
  if not guard_is_intact(block, block.guard + block.body:numel() + 1) then
    return damage("stray_write", "it wrote past the end of %s", block.name)
  elseif not guard_is_intact(block, 1) then
    return damage("stray_write", "it wrote before the start of %s", block.name)
  elseif body_is_intact(block) then
    return nil
  elseif #block.written == 0 then
    return damage("changed_input", "it changed %s, which is an input", block.name)
  end
  return damage("stray_write", "it wrote to the storage of %s, outside its elements", block.name)
end

---Calls `body`, then puts back whichever of the tensors it changed, so that later work is sound.
---@param constants? table<string, any> tensors, or tables of them
---@param body function
---@return string? # the name of one that changed
function guarded.preserving(constants, body)
  local kept, changed = {}, nil
  for _, name in ipairs(validate.sorted_keys(constants or {})) do
    for _, tensor in ipairs(storage.tensors { (constants or {})[name] }) do
      local span = storage.span(tensor)
      kept[#kept + 1] = { name = name, now = span, before = span:clone() }
    end
  end
  local was_faulted = native.faulted
  finally(body, function()
    for _, entry in ipairs(native.faulted == was_faulted and kept or {}) do
      if not storage.same_bits(entry.now, entry.before) then
        changed = changed or entry.name
        entry.now:copy(entry.before)
      end
    end
    storage.free(kept)
  end)
  return changed
end

---@class ropelab.Guarded
---@field args any[] the copies, which keep their addresses from call to call
---@field blocks ropelab.GuardedBlock[]
---@field constants? table<string, any>
local Guarded = {}
Guarded.__index = Guarded

---@param contract ropelab.Contract
function Guarded:allocate(contract)
  local block_of = {}
  self.args = storage.map(contract.args, function(tensor)
    local identity = storage.identity(tensor)
    if not block_of[identity] then
      block_of[identity] = new_block(tensor, #self.blocks)
      table.insert(self.blocks, block_of[identity])
    end
    local block = block_of[identity]
    block_of[storage.identity(block.whole)] = block
    local offset = block.guard + storage.offset(tensor)
    return block.whole:as_strided(tensor.shape, tensor.strides, offset)
  end)
  for index, argument in ipairs(self.args) do
    local role = contract.roles[index]
    local name = contract.names and contract.names[index] or "argument " .. index
    for _, view in ipairs(storage.tensors { argument }) do
      local block = block_of[storage.identity(view)]
      block.name = role and #block.written == 0 and name or block.name or name
      block.is_read = block.is_read or role ~= "outputs"
      if role then
        local offset = math.max(storage.offset(view) - block.guard, 0) -- an empty view has none
        table.insert(block.written, { view = view, offset = offset, poisoned = role == "outputs" })
      end
    end
  end
end

---Gives the copies what the arguments hold now, poisons the outputs, and makes one call.
---@param run function
---@return ropelab.Damage? # nil if nothing changed but the outputs and inouts
function Guarded:call(run)
  for _, block in ipairs(self.blocks) do
    lay_out(block, block.body)
    for _, written in ipairs(block.written) do
      if written.poisoned then
        written.view:fill(INTEGER_POISON[written.view.dtype] or NAN)
      end
    end
  end
  local changed = guarded.preserving(self.constants, function()
    run(unpack(self.args))
    native.check(native.C.rl_sync())
  end)
  for _, block in ipairs(self.blocks) do
    local found = inspect(block)
    if found then
      return found
    end
  end
  return changed and damage("changed_input", "it changed %s, which is an input", changed) or nil
end

---Gives `body` guarded copies of the arguments, with their strides and aliasing, then frees them.
---@param contract ropelab.Contract
---@param body fun(copies: ropelab.Guarded): any
---@return any # the body's first result
function guarded.with(contract, body)
  local copies = setmetatable({ args = {}, blocks = {}, constants = contract.constants }, Guarded)
  return finally(function()
    copies:allocate(contract)
    return body(copies)
  end, function()
    storage.free { copies.args, copies.blocks }
  end)
end

return guarded
