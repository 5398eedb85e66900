-- Outputs that are not rotations at all: the input, a fill that was never overwritten, or NaN.
local compare = require("ropelab.check.verdict").compare
local profile = require "ropelab.ops.rope.explain.profile"

local leftovers = {}

---Whether the mismatches make whole rows, whole channels or a tail, as a skipped part would.
---@param verdict ropelab.Verdict
---@param wrong ropelab.Tensor
---@param rotated integer channels in a row that rotate
---@return boolean whole_rows or a tail
---@return boolean whole_channels
local function skipped_parts(verdict, wrong, rotated)
  local count, channels = verdict.mismatches, wrong.shape[#wrong.shape]
  local rows = wrong:view { -1, channels }
  ---@param counts ropelab.Tensor
  ---@param least number
  ---@return boolean
  local function all_or_nothing(counts, least)
    local partial = 0
    profile.each(counts, function(value)
      partial = partial + (value < least and value or 0)
    end)
    return partial <= count / 10 -- a stale value is sometimes right by chance
  end
  local is_tail = wrong:view({ -1 }):narrow(1, verdict.count - count + 1, count):sum() == count
  return count > 1 and (is_tail or all_or_nothing(rows:sum(2), math.max(2, rotated / 2))),
    count > 1 and all_or_nothing(rows:sum(1), math.max(2, 0.75 * rows.shape[1]))
end

---@param what string
---@return ropelab.Guess
local function unwritten(what)
  return {
    cause = "unwritten",
    finding = ("The kernel skipped a part of the output, which still holds %s."):format(what),
    advice = "Check that the launch covers every row and channel, the last partial block included:",
    code = "grid = { math.ceil(count / block) }",
  }
end

---@param subject ropelab.ExplainCase as the user gave it
---@param verdict ropelab.Verdict
---@param wrong ropelab.Tensor
---@return ropelab.Guess? certain
---@return ropelab.Guess? fallback for when no rotation fits
function leftovers.diagnose(subject, verdict, wrong)
  local x, y, got = subject.x, subject.y, verdict.worst.got
  local rows, channels = skipped_parts(verdict, wrong, subject.rope.rotary_dim)
  if verdict.nonfinite > 0 then
    local bad_input = compare(x, x * 0, { atol = 1e308 }).mismatches > 0
    if
      got ~= got
      and verdict.nonfinite == verdict.mismatches
      and (rows or channels)
      and not bad_input
    then
      return unwritten "NaN"
    end
    return {
      cause = "nonfinite",
      finding = ("%d of the output's values are NaN or infinite%s."):format(
        verdict.nonfinite,
        bad_input and ", and so are some of the input's" or ""
      ),
      advice = "Look for an overflow, unwritten memory or a bad input, from this element:",
      code = ("y:get(%s)"):format(table.concat(verdict.worst.index, ", ")),
    }
  elseif compare(y, x, { atol = 0 }).ok then
    return {
      cause = "identity",
      finding = "The output equals the input: nothing was rotated.",
      advice = "Check that the kernel ran, and that its positions are not all 0, as these are:",
      code = 'positions = rl.zeros({ seq }, { dtype = "i64" })',
    }
  elseif (rows or channels) and ((y - got) * wrong):abs():max() == 0 then
    return unwritten(("%.7g"):format(got))
  elseif rows and ((y - x) * wrong):abs():max() == 0 then
    return nil, unwritten "the input" -- a narrower slice may explain it better
  end
end

return leftovers
