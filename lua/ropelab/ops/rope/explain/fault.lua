-- A fault is one difference between the plan and what a kernel computed. A guess is a list of them.
local handle = require "ropelab.tensor.handle"
local merge = require("ropelab.base.tables").merge
local validate = require "ropelab.base.validate"

---Gives what a fault says was computed, or nil; and any of its fields that only the data can tell.
---@alias ropelab.FaultChange fun(subject: ropelab.ExplainCase): ropelab.ExplainCase?, table?

---@class ropelab.Fault
---@field cause ropelab.Cause
---@field value? number|string
---@field finding string what happened, in a sentence
---@field advice? string what to change
---@field code? string by default, `changes` as Lua
---@field changes? ropelab.Change[]
---@field measured? table what the data show, where no option says it
---@field cost? number how much it assumes: 1 by default, more for each digit that was fitted
---@field change? ropelab.FaultChange
---@field fitted? boolean it was fitted to the data, so rounding could have suggested it
---@field rough? boolean its number has an error, which the bound must allow for
---@field repeats? boolean the output was rounded once more, on the way
---@field is_local? boolean it may lie in some heads only, which the finding then names
---@field exact_only? boolean a looser bound would let it fit anything

---@alias ropelab.Guess ropelab.Fault[]

local fault = {}

-- The cost of a fault that has a free number for each pair, or for each token.
fault.FREE = 3

---@param guess ropelab.Guess
---@param ... ropelab.Fault
---@return ropelab.Guess # a longer one
function fault.plus(guess, ...)
  local longer = { unpack(guess) }
  for _, more in ipairs { ... } do
    longer[#longer + 1] = more
  end
  return longer
end

---@param guess ropelab.Guess
---@return number
function fault.cost(guess)
  local total = 0
  for _, one in ipairs(guess) do
    total = total + (one.cost or 1)
  end
  return total
end

---@param guesses ropelab.Guess[]
---@return ropelab.Guess[] # the same list; those of one cost keep their order
function fault.cheapest_first(guesses)
  local keys = {}
  for i, guess in ipairs(guesses) do
    keys[guess] = fault.cost(guess) + i * 1e-9
  end
  table.sort(guesses, function(a, b)
    return keys[a] < keys[b]
  end)
  return guesses
end

---@param guess ropelab.Guess
---@param field "fitted"|"rough"|"repeats"|"exact_only"
---@return boolean
function fault.any(guess, field)
  for _, one in ipairs(guess) do
    if one[field] then
      return true
    end
  end
  return false
end

---@param guess ropelab.Guess
---@return boolean # whether two of its faults set one option, so that the second undoes the first
function fault.is_redundant(guess)
  local set = {}
  for _, one in ipairs(guess) do
    for _, change in ipairs(one.changes or {}) do
      if set[change.option] then
        return true
      end
      set[change.option] = true
    end
  end
  return false
end

---@param guess ropelab.Guess
---@param subject ropelab.ExplainCase?
---@return ropelab.ExplainCase? # what the guess says was computed
---@return ropelab.Guess? # with what the data added to it
function fault.apply(guess, subject)
  local told = {}
  for i, one in ipairs(guess) do
    local details
    if subject and one.change then
      subject, details = one.change(subject)
    end
    told[i] = merge(one, details or {})
  end
  return subject, told
end

---@param changes table
---@return fun(subject: ropelab.ExplainCase): ropelab.ExplainCase
function fault.with_plan(changes)
  return function(subject)
    return merge(subject, { rope = subject.rope:with(changes) })
  end
end

---@param value any
---@return any # a copy, with lists in place of tensors
function fault.plain(value)
  if type(value) ~= "table" or handle.is_tensor(value) then
    return type(value) == "table" and value:totable() or value
  end
  local copy = {}
  for key, inner in pairs(value) do
    copy[key] = fault.plain(inner)
  end
  return copy
end

---@param value any plain data
---@return string # as Lua
function fault.show(value)
  if type(value) ~= "table" then
    local template = ({ number = "%.12g", string = "%q" })[type(value)] or "%s"
    return template:format(value)
  end
  local parts = {}
  for i, key in ipairs(value[1] == nil and validate.sorted_keys(value) or value) do
    parts[i] = value[1] == nil and key .. " = " .. fault.show(value[key]) or fault.show(key)
  end
  return "{ " .. table.concat(parts, ", ") .. " }"
end

---@param advice string that leads up to a line of code
---@return string # whole without that line
function fault.without_code(advice)
  return (advice:gsub(",? or if [^.]*give[%a. ]*:$", ":"):gsub(":$", "."))
end

---A fault that is another value of some of the plan's options.
---@param cause ropelab.Cause
---@param options table
---@param fields table the rest of the fault; `unsaid` are options that the advice leaves out
---@return ropelab.Fault
function fault.of_plan(cause, options, fields)
  local changes = {}
  for i, name in ipairs(validate.sorted_keys(options)) do
    changes[i] = { option = name, value = fault.plain(options[name]), of = "plan" }
  end
  return merge({
    cause = cause,
    advice = "Change the kernel, or if it is right, give rl.rope:",
    changes = changes,
    change = fault.with_plan(merge(fields.unsaid or {}, options)),
  }, fields)
end

---A fault that is another value of one option, which is also its cause.
---@param name string
---@param value number|string
---@param rope ropelab.Rope
---@param fields? table
---@return ropelab.Fault
function fault.of_option(name, value, rope, fields)
  local expected = rope[name] and ", not " .. fault.show(rope[name]) or ""
  local finding = ("The output was rotated with %s %s%s."):format(name, fault.show(value), expected)
  local known = { value = value, finding = finding }
  return fault.of_plan(name, { [name] = value }, merge(known, fields or {}))
end

---Runs of equal labels in a list, in order.
---@param count integer
---@param label_of fun(index: integer): any nil leaves the index out
---@return { first: integer, last: integer, label: any }[]
function fault.runs(count, label_of)
  local runs = {}
  for index = 1, count do
    local label, run = label_of(index), runs[#runs]
    if run and run.label == label and run.last == index - 1 then
      run.last = index
    elseif label ~= nil then
      runs[#runs + 1] = { first = index, last = index, label = label }
    end
  end
  return runs
end

---@param noun string
---@param run { first: integer, last: integer }
---@return string # such as "pair 3" or "pairs 3 to 9"
function fault.span(noun, run)
  return run.first == run.last and ("%s %d"):format(noun, run.first)
    or ("%ss %d to %d"):format(noun, run.first, run.last)
end

local MAX_CLAUSES = 5

---@generic T
---@param items T[]
---@param clause_of fun(item: T): string
---@return string # the first few, and a count of the rest
function fault.list(items, clause_of)
  local clauses = {}
  for i = 1, math.min(#items, MAX_CLAUSES) do
    clauses[i] = clause_of(items[i])
  end
  clauses[#clauses + 1] = #items > MAX_CLAUSES and ("and %d more"):format(#items - MAX_CLAUSES)
    or nil
  return table.concat(clauses, "; ")
end

---@param counts integer[] of each head's mismatches
---@return string? # a sentence; nil unless some heads have none
function fault.some_heads(counts)
  local runs = fault.runs(#counts, function(head)
    return counts[head] > 0 or nil
  end)
  local first = runs[1]
  if not first or first.last - first.first + 1 == #counts then
    return nil
  end
  local which = fault.list(runs, function(run)
    return fault.span("head", run)
  end)
  local is_one = not runs[2] and first.first == first.last
  return ("Only %s of %d %s wrong."):format(which, #counts, is_one and "is" or "are")
end

---@param count integer
---@return integer[][] # every order of 1 to count, that one first
function fault.orders(count)
  if count == 0 then
    return { {} }
  end
  local all = {}
  for _, shorter in ipairs(fault.orders(count - 1)) do
    for place = count, 1, -1 do
      all[#all + 1] = { unpack(shorter) }
      table.insert(all[#all], place, count)
    end
  end
  return all
end

return fault
