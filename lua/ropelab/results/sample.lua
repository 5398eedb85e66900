-- What the outline of a sampled search says of its sample.
local params = require "ropelab.base.params"
local tables = require "ropelab.base.tables"
local validate = require "ropelab.base.validate"

local sample = {}

---@class ropelab.Sample
---@field space number how many candidates there are
---@field before_allow? boolean that count includes those that `allow` refuses
---@field drawn? integer how many were planned; absent where several runs are merged, as is the rest
---@field seed? integer
---@field max_seconds? number
---@field group? integer the trials of one candidate, which stand together among the points

---@param where string
---@param stored any from a file
function sample.check(where, stored)
  validate.type(where, "outline.sample", stored, "table")
  validate.type(where, "outline.sample.space", stored.space, "number")
  validate.integer(where, "outline.sample.drawn", stored.drawn or 1, 1)
  validate.integer(where, "outline.sample.seed", stored.seed or 0, 0)
  if stored.max_seconds ~= nil then
    validate.number(where, "outline.sample.max_seconds", stored.max_seconds, 0)
    validate.integer(where, "outline.sample.group", stored.group, 1)
  end
end

---Drops the planned points for which there was no time, so that they do not count as missing.
---@param sweep { outline: ropelab.Outline, points: ropelab.Params[], rows: ropelab.Row[] }
function sample.trim(sweep)
  local plan, last = sweep.outline.sample, sweep.rows[#sweep.rows]
  if not (plan and plan.max_seconds and last) then
    return
  end
  local key, count = params.key(last.params), 1
  while count < #sweep.points and params.key(sweep.points[count]) ~= key do
    count = count + 1
  end
  count = math.min(#sweep.points, count + -count % plan.group)
  sweep.points = table.move(sweep.points, 1, count, 1, {})
  sweep.outline = tables.merge(sweep.outline, { sections = { { points = sweep.points } } })
end

---@param outlines ropelab.Outline[] of one search in several files
---@return ropelab.Sample? # what holds for them all
function sample.join(outlines)
  local first = outlines[1].sample
  for _, outline in ipairs(outlines) do
    if not (first and outline.sample and outline.sample.space == first.space) then
      return nil
    end
  end
  return first and { space = first.space, before_allow = first.before_allow }
end

return sample
