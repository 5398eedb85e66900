-- Shows frequencies that have no name, pair by pair, as ratios to the plan's.
local case = require "ropelab.ops.rope.explain.case"
local fault = require "ropelab.ops.rope.explain.fault"
local fit = require "ropelab.ops.rope.explain.fit"
local merge = require("ropelab.base.tables").merge

---@param ratios number[] false where the pair is as expected
---@return string
local function describe_ratios(ratios)
  local runs = fault.runs(#ratios, function(pair)
    local ratio, before = ratios[pair], ratios[pair - 1]
    local after = ratios[pair + 1]
    ---@param other number?
    ---@return boolean?
    local function is_like(other)
      return other and math.abs(ratio - other) <= 0.005 * math.abs(ratio)
    end
    return ratio and ((is_like(before) or is_like(after)) and ("%.2g"):format(ratio) or "varies")
      or nil
  end)
  return fault.list(runs, function(run)
    local first, last = ("%.3g"):format(ratios[run.first]), ("%.3g"):format(ratios[run.last])
    if tonumber(first) == 1 or tonumber(last) == 1 then
      first, last = ("%.7g"):format(ratios[run.first]), ("%.7g"):format(ratios[run.last])
    end
    local lone = run.first == run.last
    return ("%s %s at %s of %s frequency"):format(
      fault.span("pair", run),
      lone and "turns" or "turn",
      (first == last or run.label ~= "varies") and first or first .. " to " .. last,
      lone and "its" or "their"
    )
  end)
end

---Each pair's own frequency, where no name fits.
---@param rope ropelab.Rope
---@param expected number[]
---@param sightings ropelab.Sighting[]
---@return ropelab.Fault?
local function show(rope, expected, sightings)
  local measured, errors = fit.frequencies(sightings, expected)
  local ratios, differs, axes = {}, false, assert(select(2, case.spectrum(rope)))
  for pair, frequency in ipairs(expected) do
    local distance = math.abs(measured[pair] - frequency)
    local is_other = distance > 4 * errors[pair] and distance > 2 ^ -16 * math.abs(frequency)
    measured[pair] = math.abs(measured[pair]) < errors[pair] and is_other and 0 or measured[pair]
    ratios[pair], differs = is_other and measured[pair] / frequency, differs or is_other
  end
  return differs
      and {
        cause = "frequencies",
        cost = fault.FREE,
        fitted = true,
        rough = true,
        finding = ("Counting from 1, %s."):format(describe_ratios(ratios)),
        measured = { inv_freq = measured },
        advice = "Compare the kernel's frequencies with the plan's:",
        code = "print(rope:inv_freq())",
        change = function(subject)
          return merge(subject, { rope = case.with_spectrum(subject.rope, measured, axes) })
        end,
      }
    or nil
end

return show
