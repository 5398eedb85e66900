-- Which axis each pair followed, for plans on several axes.
local case = require "ropelab.ops.rope.explain.case"
local create = require "ropelab.tensor.create"
local fault = require "ropelab.ops.rope.explain.fault"
local fit = require "ropelab.ops.rope.explain.fit"
local merge = require("ropelab.base.tables").merge
local places = require "ropelab.ops.rope.explain.places"

local axes = {}

---@param read integer[] the coordinate that stood for each axis
---@param finding string
---@return ropelab.Fault
local function coordinates(read, finding)
  local from_zero = {}
  for axis, source in ipairs(read) do
    from_zero[axis] = source - 1
  end
  return {
    cause = "sections",
    cost = 1.05,
    value = table.concat(read, ", "),
    finding = finding,
    advice = "Have the kernel read each section's own axis.",
    change = function(subject)
      return merge(subject, { positions = case.pick(subject.positions, 1, from_zero) })
    end,
  }
end

---The ways to mix axes up that need no number.
---@param rope ropelab.Rope
---@return ropelab.Fault[]
function axes.name(rope)
  local found, sections = {}, rope.sections
  if sections and #sections == 3 then
    local order = rope.section_order == "blocks" and "interleaved" or "blocks"
    found[1] = fault.of_plan("sections", { section_order = order }, {
      value = order,
      finding = ('The sections were taken in the order "%s", not "%s".'):format(
        order,
        rope.section_order
      ),
    })
  end
  for axis = 1, rope.axes do
    local read = { unpack({ axis, axis, axis, axis }, 1, rope.axes) }
    found[#found + 1] =
      coordinates(read, ("Only axis %d was read: every pair follows it."):format(axis))
  end
  local seen = { [fault.show(sections)] = true }
  for i, order in ipairs(fault.orders(rope.axes)) do
    local finding = ("The axes were read in the order %s."):format(table.concat(order, ", "))
    found[#found + 1] = i > 1 and coordinates(order, finding) or nil
    local counts = {}
    for axis, source in ipairs(order) do
      counts[axis] = sections and sections[source]
    end
    if sections and not seen[fault.show(counts)] then
      seen[fault.show(counts)] = true
      found[#found + 1] = fault.of_plan("sections", { sections = counts }, {
        cost = 1.1,
        value = table.concat(counts, ", "),
        finding = ("The sections have %s pairs, not %s."):format(
          table.concat(counts, ", "),
          table.concat(sections, ", ")
        ),
      })
    end
  end
  return found
end

---Each axis with a shift of its own.
---@param sample ropelab.ExplainCase
---@param frequencies number[]
---@param followed integer[] by each pair
---@return ropelab.Fault?
function axes.shifted(sample, frequencies, followed)
  local shifts, clauses, dtype = {}, {}, "i64"
  for axis = 1, sample.rope.axes do
    local own = {}
    for pair, frequency in ipairs(frequencies) do
      own[pair] = followed[pair] == axis and frequency or 0
    end
    local fitting = places.shifts(sample, own)
    local last = fitting[#fitting] or 0
    local shift = last % 1 ~= 0 and last or fitting[1] or 0
    dtype = shift % 1 ~= 0 and "f64" or dtype
    local way = shift > 0 and "late" or "early"
    shifts[axis] = { { shift } }
    clauses[#clauses + 1] = shift ~= 0
        and ("axis %d starts %.14g %s"):format(axis, math.abs(shift), way)
      or nil
  end
  return clauses[1]
    and {
      cause = "positions",
      cost = 1.25 + #clauses / 4,
      finding = ("Counting from 1, %s."):format(table.concat(clauses, "; ")),
      advice = "Give the kernel the coordinates that the check was given.",
      change = function(subject)
        local late = create.tensor(shifts, { dtype = dtype, device = subject.x.device })
        return merge(subject, { positions = subject.positions + late })
      end,
    }
end

---Each pair's own axis, where no name fits.
---@param frequencies number[]
---@param expected integer[] the axis of each pair
---@param by_axis ropelab.Sighting[][] as they would be if every pair followed that axis
---@return ropelab.Fault?
function axes.show(frequencies, expected, by_axis)
  local strays, followed = {}, {}
  for axis, sightings in ipairs(by_axis) do
    strays[axis] = fit.strays_by_pair(sightings, frequencies)
  end
  for pair, axis in ipairs(expected) do
    followed[pair] = axis
    for other = 1, #by_axis do
      followed[pair] = strays[other][pair] < strays[followed[pair]][pair] and other
        or followed[pair]
    end
  end
  local runs = fault.runs(#expected, function(pair)
    local moved = followed[pair] ~= expected[pair]
    return moved and ("axis %d, not %d"):format(followed[pair], expected[pair]) or nil
  end)
  local clauses = fault.list(runs, function(run)
    local verb = run.first == run.last and "follows" or "follow"
    return ("%s %s %s"):format(fault.span("pair", run), verb, run.label)
  end)
  return runs[1]
    and {
      cause = "sections",
      cost = fault.FREE - 0.5,
      finding = ("Counting from 1, %s."):format(clauses),
      measured = { axes = followed },
      advice = "Have the kernel take each pair's position from its own section's axis.",
      change = function(subject)
        return merge(subject, { rope = case.with_spectrum(subject.rope, frequencies, followed) })
      end,
    }
end

return axes
