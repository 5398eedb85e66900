-- The frequencies of models that `sections` cannot express, as the matrix that `inv_freq` takes.
local errors = require "ropelab.base.errors"
local validate = require "ropelab.base.validate"

local matrices = {}

---What a matrix is made from.
---@class ropelab.MatrixFacts
---@field where string
---@field plain number[] the frequencies that the plan would have on one axis, after scaling
---@field base number
---@field sections? integer[]
---@field heads fun(): integer
---@field reader ropelab.ConfigReader

---@alias ropelab.MatrixRule fun(facts: ropelab.MatrixFacts): table

---@param axes integer
---@param count integer of pairs
---@param entry fun(pair: integer): integer, number a pair's axis and frequency; pairs count from 0
---@return number[][]
local function one_axis_each(axes, count, entry)
  local rows = {}
  for axis = 1, axes do
    rows[axis] = {}
    for pair = 0, count - 1 do
      local followed, frequency = entry(pair)
      rows[axis][pair + 1] = followed == axis and frequency or 0
    end
  end
  return rows
end

---@type ropelab.MatrixRule
function matrices.reversed(facts)
  local negated = {}
  for i, frequency in ipairs(facts.plain) do
    negated[i] = -frequency
  end
  facts.reader:assume "negative frequencies, since this family turns the other way"
  return negated
end

---The even frequencies on y, then the odd ones on x.
---@type ropelab.MatrixRule
function matrices.pixtral(facts)
  local half = math.ceil(#facts.plain / 2)
  return one_axis_each(2, #facts.plain, function(pair)
    return pair < half and 1 or 2,
      facts.plain[pair < half and 2 * pair + 1 or 2 * (pair - half) + 2]
  end)
end

---Each frequency on x, then on y.
---@type ropelab.MatrixRule
function matrices.moonvit(facts)
  return one_axis_each(2, #facts.plain, function(pair)
    return 2 - pair % 2, facts.plain[pair - pair % 2 + 1]
  end)
end

---@param facts ropelab.MatrixFacts
---@return integer # how many pairs follow y or x
local function spatial_pairs(facts)
  local sections = facts.sections or {}
  for i = 1, 3 do
    validate.integer(facts.where, ("mrope_section[%d]"):format(i), sections[i], 0)
  end
  if
    #sections ~= 3
    or sections[1] ~= sections[2]
    or 2 * sections[1] + sections[3] ~= #facts.plain
  then
    local template = "%s: mrope_section must be [n, n, rest], and add up to the head's %d pairs"
    errors.raise(template, facts.where, #facts.plain)
  end
  return 2 * sections[1]
end

---Pairs follow y and x in turn, and the slowest follow t.
---@type ropelab.MatrixRule
function matrices.ernie(facts)
  local spatial = spatial_pairs(facts)
  return one_axis_each(3, #facts.plain, function(pair)
    return pair < spatial and 2 + pair % 2 or 1, facts.plain[pair + 1]
  end)
end

---ERNIE's frequencies, with those of y before those of x.
---@type ropelab.MatrixRule
function matrices.compass(facts)
  local half = spatial_pairs(facts) / 2
  return one_axis_each(3, #facts.plain, function(pair)
    if pair >= 2 * half then
      return 1, facts.plain[pair + 1]
    end
    return pair < half and 2 or 3,
      facts.plain[pair < half and 2 * pair + 1 or 2 * (pair - half) + 2]
  end)
end

---Sections that restart, each with a base that its own scale stretches.
---@type ropelab.MatrixRule
function matrices.cosmos(facts)
  local scales, sections = facts.reader:get("rope_scale", validate.list), facts.sections or {}
  return one_axis_each(#sections, #facts.plain, function(pair)
    local axis = 1
    while pair >= sections[axis] and axis < #sections do
      pair, axis = pair - sections[axis], axis + 1
    end
    local count = sections[axis]
    local scale = validate.positive(facts.where, ("rope_scale[%d]"):format(axis), scales[axis])
    return axis, (facts.base * scale ^ (count / math.max(1, count - 1))) ^ (-pair / count)
  end)
end

---One rising ladder across the pairs of all heads. Each rung serves every axis in turn, and zeros
---in front fill the width.
---@param axes integer
---@return ropelab.MatrixRule
function matrices.ladder(axes)
  return function(facts)
    local heads, count = facts.heads(), #facts.plain
    validate.integer(facts.where, "the pairs of all heads", heads * count, axes, 2 ^ 20)
    local rungs, zeros = math.floor(heads * count / axes), heads * count % axes
    local matrix = {}
    for head = 1, heads do
      local rows = one_axis_each(axes, count, function(pair)
        local place = (head - 1) * count + pair - zeros
        local height = math.floor(place / axes) / math.max(1, rungs - 1)
        return place % axes + 1, place < 0 and 0 or math.pi / 2 * facts.base ^ height
      end)
      for axis, row in ipairs(rows) do
        matrix[axis] = matrix[axis] or {}
        matrix[axis][head] = row
      end
    end
    return matrix
  end
end

return matrices
