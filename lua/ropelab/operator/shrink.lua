-- Makes a failing case smaller and plainer, for as long as it still fails.
local literal = require "ropelab.operator.literal"

---@alias ropelab.CaseEdit fun(case: any, value: integer)

---What an operator offers its edits to.
---@class ropelab.Shrinker
---@field current fun(): any the smallest failing case so far
---@field try fun(edit: function, value?: integer): boolean keeps the edit if the case still fails
---@field lower fun(least: integer, value: integer, set: ropelab.CaseEdit) searches for a lower size

local MAX_PASSES = 3
-- A fault at a tail comes and goes with the size, so the least few sizes are tried one by one.
local SMALL_SIZES = 4

---@param case table
---@param simplify fun(shrinker: ropelab.Shrinker)
---@param still_fails fun(candidate: table): boolean false also for an invalid one
---@return table # the last candidate that failed
local function shrink(case, simplify, still_fails)
  local tried, shrinker = { [assert(literal.source(case))] = true }, {}

  function shrinker.current()
    return case
  end

  function shrinker.try(edit, value)
    local candidate = literal.copy(case)
    edit(candidate, value)
    local text = assert(literal.source(candidate))
    local is_kept = not tried[text] and still_fails(candidate)
    tried[text], case = true, is_kept and candidate or case
    return is_kept
  end

  function shrinker.lower(least, failing, set)
    local passing = math.min(least + SMALL_SIZES, failing) - 1
    for value = least, passing do
      if shrinker.try(set, value) then
        return
      end
    end
    while failing - passing > 1 do
      local middle = math.floor((passing + failing) / 2)
      if shrinker.try(set, middle) then
        failing = middle
      else
        passing = middle
      end
    end
  end

  for _ = 1, MAX_PASSES do
    local before = case
    simplify(shrinker)
    if case == before then
      break
    end
  end
  return case
end

return shrink
