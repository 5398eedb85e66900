-- Calls a function on guarded copies of its arguments, and finds what it wrote that it should not.
local bytes = require "ropelab.check.bytes"
local create = require "ropelab.tensor.create"
local damage = require "ropelab.check.damage"
local dtype = require "ropelab.base.dtype"
local finally = require "ropelab.base.finally"
local native = require "ropelab.base.native"
local storage = require "ropelab.tensor.storage"
local validate = require "ropelab.base.validate"

local guard = {}

---@class ropelab.Contract what a call may touch
---@field args any[]
---@field roles table<integer, "outputs"|"inouts"> by argument; none for an input
---@field names? string[] of the arguments, for messages
---@field constants? table<string, any> tensors outside `args` that must not change

---@class ropelab.GuardedBlock one storage of the arguments, and its copy between two guards
---@field original ropelab.Tensor in bytes, as are the next two
---@field whole ropelab.Tensor
---@field body ropelab.Tensor
---@field before ropelab.Tensor the guards
---@field after ropelab.Tensor
---@field slack ropelab.Tensor from the body's end to the next word, where `after` starts
---@field slack_mark ropelab.Tensor what that holds
---@field mark ropelab.Tensor one word of what the guards hold
---@field members { name: string, given: ropelab.Tensor, is_written: boolean }[] the arguments in it
---@field written { view: ropelab.Tensor, given: ropelab.Tensor, poisoned: boolean }[]
---@field is_read boolean

-- A guard is a share of its storage, in whole units, which keep every address's alignment.
local GUARD_UNIT_BYTES, MAX_GUARD_UNITS, GUARD_SHARE = 2 ^ 16, 256, 1 / 16
local WORD_BYTES, find_change, paint = bytes.WORD_BYTES, bytes.find_change, bytes.paint
-- Integers have no NaN, so they get a value that no likely answer has. By size:
local INTEGER_POISON = { 0x5A, [4] = -0x5A5A5A5A, [8] = -0x5A5A5A5A5A5A }

---@param tensor ropelab.Tensor
local function poison(tensor)
  local traits = dtype.TRAITS[tensor.dtype]
  tensor:fill(traits.is_integer and math.min(INTEGER_POISON[traits.size], traits.most) or 0 / 0)
end

---Marks are finite, because arithmetic in place on a NaN may give back the same bits. They differ
---between storages, because a copy that runs over would carry one guard into another.
---@param tensor ropelab.Tensor
---@param number integer of the block
---@return ropelab.Tensor # a word of bytes
local function new_mark(tensor, number)
  local size = dtype.size(tensor.dtype)
  local options = { dtype = size == 1 and "u8" or tensor.dtype, device = tensor.device }
  local value = size == 1 and 0x41 + number % 32 or -(101 + number % 128)
  local typed = create.full({ WORD_BYTES / size }, value, options)
  local mark = storage.bytes(typed)
  typed:free()
  return mark
end

---@param tensor ropelab.Tensor
---@param number integer
---@return table # a block, without members yet
local function new_block(tensor, number)
  local original = storage.bytes(tensor)
  local count = original:numel()
  local units = math.ceil(count * GUARD_SHARE / GUARD_UNIT_BYTES)
  local size = math.max(1, math.min(units, MAX_GUARD_UNITS)) * GUARD_UNIT_BYTES
  local padded = count + -count % WORD_BYTES
  local whole = create.empty({ padded + 2 * size }, { dtype = "u8", device = tensor.device })
  local block = { original = original, whole = whole, members = {}, written = {}, is_read = false }
  block.body, block.mark = whole:narrow(1, size + 1, count), new_mark(tensor, number)
  block.before = whole:narrow(1, 1, size)
  block.after = whole:narrow(1, size + padded + 1, size)
  block.slack = whole:narrow(1, size + count + 1, padded - count)
  block.slack_mark = block.mark:narrow(1, WORD_BYTES - (padded - count) + 1, padded - count)
  paint(block.before, block.mark)
  paint(block.after, block.mark)
  block.slack:copy(block.slack_mark)
  return block
end

---@param block ropelab.GuardedBlock
---@return boolean # whether one view may write all of the storage
local function is_all_written(block)
  for _, written in ipairs(block.written) do
    if written.view:is_contiguous() and written.view:nbytes() == block.body:numel() then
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
    paint(body, block.mark) -- what the gaps held might be just what a stray write puts there
  end
end

---Compares the storage with what it would be had only the written views changed.
---@param block ropelab.GuardedBlock
---@return integer? # the place of a byte that changed
local function find_change_in_body(block)
  local body = block.body
  if #block.written == 0 then
    return find_change(body, block.original)
  elseif is_all_written(block) then
    return nil
  end
  local expected = create.empty(body.shape, { dtype = body.dtype, device = body.device })
  lay_out(block, expected)
  for _, written in ipairs(block.written) do
    storage.rebase(written.given, expected):copy(written.view):free()
  end
  local place = find_change(body, expected)
  expected:free()
  return place
end

---Calls `body`, then puts back whichever of the tensors it changed, so that later work is sound.
---@param constants? table<string, any> tensors, or tables of them
---@param body function
---@return string? # the name of one that changed
function guard.preserving(constants, body)
  local kept, changed = {}, nil
  for _, name in ipairs(validate.sorted_keys(constants or {})) do
    for _, tensor in ipairs(storage.tensors { (constants or {})[name] }) do
      local span = storage.bytes(tensor)
      kept[#kept + 1] = { name = name, now = span, before = span:clone() }
    end
  end
  local was_faulted = native.faulted
  finally(body, function()
    for _, entry in ipairs(native.faulted == was_faulted and kept or {}) do
      if find_change(entry.now, entry.before) then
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
  local block_of, copy_of = {}, {}
  self.args = storage.map(contract.args, function(tensor)
    local identity = storage.identity(tensor)
    if not block_of[identity] then
      block_of[identity] = new_block(tensor, #self.blocks)
      table.insert(self.blocks, block_of[identity])
    end
    local copy = storage.rebase(tensor, block_of[identity].body)
    copy_of[tensor] = copy
    return copy
  end)
  for index, argument in ipairs(contract.args) do
    local role = contract.roles[index]
    local name = contract.names and contract.names[index] or "argument " .. index
    for _, given in ipairs(storage.tensors { argument }) do
      local block = block_of[storage.identity(given)]
      table.insert(block.members, { name = name, given = given:to {}, is_written = role ~= nil })
      block.is_read = block.is_read or role ~= "outputs"
      if role then
        local written = { view = copy_of[given], given = given:to {}, poisoned = role == "outputs" }
        table.insert(block.written, written)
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
        poison(written.view)
      end
    end
  end
  local changed = guard.preserving(self.constants, function()
    run(unpack(self.args))
    native.check(native.C.rl_sync())
  end)
  -- The guards come first: an overrun that is long enough changes another argument too.
  local found = damage.in_guards(self.blocks)
  for _, block in ipairs(self.blocks) do
    local place = not found and find_change_in_body(block)
    found = place and damage.in_body(block, place) or found
  end
  if changed and not found then
    return { ok = false, cause = "changed_input", reason = damage.CHANGED_INPUT:format(changed) }
  end
  return found
end

---Calls twice at the same addresses. A first call often takes a path of its own, and after `refill`
---an answer that was remembered is wrong.
---@param run function
---@param judge fun(round: 1|2): { ok: boolean }? nil leaves that call's values unjudged
---@param refill? fun() gives the contract's arguments new contents
---@return any finding the first failure, else the last judgement
---@return 1|2 round the call that it is about
function Guarded:twice(run, judge, refill)
  local first = self:call(run) or judge(1)
  if first and not first.ok then
    return first, 1
  elseif refill then
    refill()
  end
  return self:call(run) or judge(2) or first, 2
end

---Gives `body` guarded copies of the arguments, with their strides and aliasing, then frees them.
---@param contract ropelab.Contract
---@param body fun(copies: ropelab.Guarded): any
---@return any # the body's first result
function guard.with(contract, body)
  local copies = setmetatable({ args = {}, blocks = {}, constants = contract.constants }, Guarded)
  return finally(function()
    copies:allocate(contract)
    return body(copies)
  end, function()
    storage.free { copies.args, copies.blocks }
  end)
end

return guard
