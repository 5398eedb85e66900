-- Calls a function on guarded copies of its arguments, and finds what it wrote that it should not.
local compare = require("ropelab.check.verdict").compare
local create = require "ropelab.tensor.create"
local dtype = require "ropelab.base.dtype"
local finally = require "ropelab.base.finally"
local handle = require "ropelab.tensor.handle"
local native = require "ropelab.base.native"
local storage = require "ropelab.tensor.storage"
local validate = require "ropelab.base.validate"

local guard = {}

---@class ropelab.Contract what a call may touch
---@field args any[]
---@field roles table<integer, "outputs"|"inouts"> by argument; none for an input
---@field names? string[] of the arguments, for messages
---@field constants? table<string, any> tensors outside `args` that must not change

---@class ropelab.Damage
---@field ok false
---@field cause "changed_input"|"stray_write"
---@field reason string
---@field offset? integer of a changed element, from the first element of the argument

---@class ropelab.GuardedBlock one storage of the arguments, and its copy between two guards
---@field original ropelab.Tensor in bytes, as are the next two
---@field whole ropelab.Tensor
---@field body ropelab.Tensor
---@field before ropelab.Tensor the guards
---@field after ropelab.Tensor
---@field slack ropelab.Tensor from the body's end to the next word, where `after` starts
---@field slack_mark ropelab.Tensor what that holds
---@field mark ropelab.Tensor one word of what the guards hold
---@field name string of the argument that is written, else of the first
---@field named ropelab.Tensor that argument
---@field written { view: ropelab.Tensor, given: ropelab.Tensor, poisoned: boolean }[]
---@field is_read boolean

-- A guard is a share of its storage, in whole units, which keep every address's alignment.
local GUARD_UNIT_BYTES, MAX_GUARD_UNITS, GUARD_SHARE = 2 ^ 16, 256, 1 / 16
local WORD_BYTES = 8
-- Integers have no NaN, so they get a value that no likely answer has. By size:
local INTEGER_POISON = { 0x5A, [4] = -0x5A5A5A5A, [8] = -0x5A5A5A5A5A5A }
local EXACT = { atol = 0, rtol = 0 }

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

---@param bytes ropelab.Tensor that start at a whole word
---@return ropelab.Tensor words as far as they fill them
---@return ropelab.Tensor rest
local function split_words(bytes)
  local count = math.floor(bytes:numel() / WORD_BYTES)
  local words = bytes:narrow(1, 1, count * WORD_BYTES)
  local view = handle.of("guard", "bytes", words)
  view.dtype, view.shape[0] = native.C.RL_I64, count
  return words, bytes:narrow(1, count * WORD_BYTES + 1, bytes:numel() % WORD_BYTES)
end

---Unlike a comparison of values, this tells -0 from 0, and one NaN from another.
---@param bytes ropelab.Tensor
---@param expected ropelab.Tensor as many bytes, or one word to repeat
---@return integer? # the place of a byte that differs, from 0
local function find_change(bytes, expected)
  local words, rest = split_words(bytes)
  local expected_words, expected_rest = split_words(expected)
  local repeated, place = expected_words:expand(words.shape), nil
  local verdict = compare(words, repeated, EXACT)
  if verdict.mismatches > 0 then
    local word = verdict.worst.index[1] - 1
    local got = bytes:narrow(1, word * WORD_BYTES + 1, WORD_BYTES)
    local want = expected:narrow(1, word * WORD_BYTES % expected:numel() + 1, WORD_BYTES)
    place = word * WORD_BYTES + compare(got, want, EXACT).worst.index[1] - 1
  elseif rest:numel() > 0 then
    verdict = compare(rest, expected_rest, EXACT)
    place = not verdict.ok and words:nbytes() + verdict.worst.index[1] - 1 or nil
  end
  storage.free { words, rest, expected_words, expected_rest, repeated }
  return place
end

---@param bytes ropelab.Tensor that start at a whole word
---@param mark ropelab.Tensor
local function paint(bytes, mark)
  local words, rest = split_words(bytes)
  local word, nothing = split_words(mark)
  local start = mark:narrow(1, 1, rest:numel())
  storage.free { words:copy(word), rest:copy(start), word, nothing, start }
end

---@param tensor ropelab.Tensor
---@param number integer
---@return table # a block, not yet named
local function new_block(tensor, number)
  local original = storage.bytes(tensor)
  local count = original:numel()
  local units = math.ceil(count * GUARD_SHARE / GUARD_UNIT_BYTES)
  local size = math.max(1, math.min(units, MAX_GUARD_UNITS)) * GUARD_UNIT_BYTES
  local padded = count + -count % WORD_BYTES
  local whole = create.empty({ padded + 2 * size }, { dtype = "u8", device = tensor.device })
  local block = { original = original, whole = whole, written = {}, is_read = false }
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

local CHANGED_INPUT = "it changed %s, which is an input"

---@param block ropelab.GuardedBlock
---@return ropelab.Damage?
local function inspect(block)
  ---@param template string
  ---@param place integer a byte, counted from the body's first
  ---@return ropelab.Damage
  local function damage(template, place)
    return {
      ok = false,
      cause = template == CHANGED_INPUT and "changed_input" or "stray_write",
      reason = template:format(block.name),
      offset = math.floor(place / dtype.size(block.named.dtype)) - storage.offset(block.named),
    }
  end
  local count, slack = block.body:numel(), compare(block.slack, block.slack_mark, EXACT)
  local place = slack.mismatches > 0 and slack.worst.index[1] - 1 - slack.count
    or find_change(block.after, block.mark)
  if place then
    return damage("it wrote past the end of %s", count + slack.count + place)
  end
  place = find_change(block.before, block.mark)
  if place then
    return damage("it wrote before the start of %s", place - block.before:numel())
  end
  place = find_change_in_body(block)
  local stray = "it wrote to the storage of %s, outside its elements"
  return place and damage(#block.written == 0 and CHANGED_INPUT or stray, place)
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
      if not block.name or role and #block.written == 0 then
        block.name, block.named = name, given:to {}
      end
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
  for _, block in ipairs(self.blocks) do
    local found = inspect(block)
    if found then
      return found
    end
  end
  return changed and { ok = false, cause = "changed_input", reason = CHANGED_INPUT:format(changed) }
    or nil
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
