-- How an explanation prints.
local profile = require "ropelab.ops.rope.explain.profile"
local verdicts = require "ropelab.check.verdict"

local text = {}

local WIDTH, STRIP, MAX_RANGES = 80, 64, 4
local DIMENSIONS = { "batch", "position", "head", "channel" }

---@param paragraph string
---@return string # indented, and broken between words
local function fold(paragraph)
  local lines, line = {}, " "
  for word in paragraph:gmatch "%S+" do
    if #line + #word >= WIDTH then
      lines[#lines + 1], line = line, " "
    end
    line = line .. " " .. word
  end
  lines[#lines + 1] = line
  return table.concat(lines, "\n")
end

---@param shares number[]
---@return string
local function shade(shares)
  local cells = {}
  for i, share in ipairs(shares) do
    cells[i] = share == 0 and "." or share < 0.1 and "-" or share < 0.5 and "+" or "#"
  end
  return "|" .. table.concat(cells) .. "|"
end

---@param counts integer[]
---@return string # the indices that have a mismatch, such as "3, 7-9"
local function ranges(counts)
  local found, touched, first = {}, 0, nil
  for i = 1, #counts + 1 do
    if (counts[i] or 0) > 0 then
      first, touched = first or i, touched + 1
    elseif first then
      found[#found + 1], first = first == i - 1 and tostring(first) or first .. "-" .. i - 1, nil
    end
  end
  if touched == #counts then
    return "all " .. #counts
  elseif #found > MAX_RANGES then
    return ("%d of %d, from %s to %s"):format(
      touched,
      #counts,
      found[1]:match "^%d+",
      found[#found]:match "%d+$"
    )
  end
  return ("%s of %d"):format(table.concat(found, ", "), #counts)
end

---@param lines string[]
---@param where ropelab.MismatchProfile
---@param count integer the elements of the tensor
local function add_profile(lines, where, count)
  lines[#lines + 1] = "  Mismatches, by index from 1 (. none, - under 10%, + under 50%, # more):"
  for _, name in ipairs(DIMENSIONS) do
    local counts = where[name]
    local strip = shade(profile.bands(counts, math.min(#counts, STRIP / 2), count / #counts))
    lines[#lines + 1] = ("    %-9s %s %s"):format(name, strip, ranges(counts))
  end
  lines[#lines + 1] = "  By position (down) and channel (across):"
  for row, shares in ipairs(where.map) do
    local first = math.floor((row - 1) * #where.position / #where.map) + 1
    lines[#lines + 1] = ("    %9d %s"):format(first, shade(shares))
  end
end

---@param worst ropelab.ExplainedElement
---@return string
local function describe_inputs(worst)
  local place = ("The worst element, [%s], is %.9g for %.9g."):format(
    table.concat(worst.index, ", "),
    worst.got,
    worst.want
  )
  if not worst.inputs[2] then
    return ("%s It should be a copy of its input."):format(place)
  end
  local template = "%s It comes from the pair (%.9g, %.9g), channels %d and %d, at position %.16g."
  return template:format(
    place,
    worst.inputs[1],
    worst.inputs[2],
    worst.channels[1],
    worst.channels[2],
    worst.position
  )
end

---@param explanation ropelab.Explanation
---@return string
local function headline_of_right(explanation)
  local template = "right, with %s arithmetic; max error %.3g\n  %d of %d elements are outside %s"
  local headline = template:format(
    explanation.arithmetic,
    explanation.max_abs,
    explanation.mismatches,
    explanation.count,
    explanation.criterion
  )
  return table.concat({ headline, unpack(explanation.warnings) }, "\n  warning: ")
end

---@param explanation ropelab.Explanation
---@param count integer the elements of the tensor that was explained
---@param is_right boolean it has no fault but ordinary rounding
---@return string
function text.render(explanation, count, is_right)
  local value = explanation.value and (" (%s)"):format(explanation.value) or ""
  local causes = explanation.causes
  local others = causes[2] and "\ncauses: " .. table.concat(causes, ", ") or ""
  local lines = {
    is_right and not explanation.ok and headline_of_right(explanation)
      or verdicts.describe(explanation),
    "cause: " .. causes[1] .. value .. others,
    fold(explanation.finding),
  }
  if explanation.where and not is_right then
    add_profile(lines, explanation.where, count)
  end
  if explanation.worst then
    lines[#lines + 1] = fold(describe_inputs(explanation.worst --[[@as ropelab.ExplainedElement]]))
  end
  lines[#lines + 1] = explanation.advice and fold(explanation.advice)
  lines[#lines + 1] = explanation.code and "    " .. explanation.code
  return table.concat(lines, "\n")
end

return text
