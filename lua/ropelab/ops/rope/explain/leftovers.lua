-- Outputs that are not rotations at all: the input, a fill that was never overwritten, or NaN.
local compare = require("ropelab.check.verdict").compare
local profile = require "ropelab.ops.rope.explain.profile"

local leftovers = {}

local LEAST_IN_RUNS, LAST_CHANNELS = 8, 4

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

---@param verdict ropelab.Verdict
---@param wrong ropelab.Tensor
---@return boolean # whether most mismatches have another beside them, as a vector store's do
local function in_runs(verdict, wrong)
  local rest = wrong.shape[#wrong.shape] - 1
  local beside = (wrong:narrow(-1, 1, rest) * wrong:narrow(-1, 2, rest)):sum()
  return verdict.mismatches >= LEAST_IN_RUNS and beside >= verdict.mismatches / 2
end

---@param what string
---@return ropelab.Fault
local function unwritten(what)
  return {
    cause = "unwritten",
    is_local = true,
    finding = ("The kernel skipped a part of the output, which still holds %s."):format(what),
    advice = "Check that the launch covers every row and channel, the last partial block included, "
      .. "and that no other store writes there:",
    code = "grid = { math.ceil(count / block) }",
  }
end

---@param subject ropelab.ExplainCase
---@return ropelab.Fault?
function leftovers.identity(subject)
  return compare(subject.y, subject.x, { atol = 0 }).ok
      and {
        cause = "identity",
        finding = "The output equals the input: nothing was rotated.",
        advice = "Check that the kernel ran, and that the positions it got are not all 0:",
        code = "assert(positions:max() > 0)",
      }
    or nil
end

---The tokens with no row that ends in a run of one value, or has a NaN or an infinity. Only they
---show angles.
---@param whole ropelab.ExplainCase in the normal form
---@return integer[]? # counted from 0; nil if that is all the tokens, or none
function leftovers.written_tokens(whole)
  local width = whole.y.shape[4]
  local count = math.min(width, LAST_CHANNELS)
  local ends = whole.y:narrow(4, width - count + 1, count)
  local varies = (ends:max(4) - ends:min(4)):gt(0):min(3)
  local written = (varies * whole.y:sum({ 3, 4 }):abs():lt(math.huge)):view { -1 }
  if written:min() == written:max() then
    return nil
  end
  local tokens = {}
  profile.each(written, function(is_written, token)
    if is_written == 1 then
      tokens[#tokens + 1] = token
    elseif tokens[2] and tokens[#tokens] == token - 1 then
      tokens[#tokens] = nil -- a tail may start in its last few channels
    end
  end)
  return tokens
end

---@param subject ropelab.ExplainCase
---@param bound table that allows for the kernel's rounding
---@return ropelab.Fault? # that accounts for every mismatch, or for any NaN or infinity
function leftovers.diagnose(subject, bound)
  local verdict, wrong = profile.mark(subject, bound)
  if verdict.ok then
    return nil
  end
  local x, y, got = subject.x, subject.y, verdict.worst.got
  local rows, channels = skipped_parts(verdict, wrong, subject.rope.rotary_dim)
  if verdict.nonfinite > 0 then
    local bad_input = x:abs():lt(math.huge):min() == 0
    local only_nan = got ~= got and verdict.nonfinite == verdict.mismatches
    if only_nan and (rows or channels or in_runs(verdict, wrong)) and not bad_input then
      return unwritten "NaN"
    end
    return {
      cause = "nonfinite",
      is_local = true,
      finding = ("%d of the output's values are NaN or infinite%s."):format(
        verdict.nonfinite,
        bad_input and ", and so are some of the input's" or ""
      ),
      advice = "Look for an overflow, unwritten memory or a bad input, from the worst element:",
      code = "y:get(unpack(explanation.worst.index))",
    }
  elseif (y:ne(got) * wrong):sum() == 0 and (rows or channels or in_runs(verdict, wrong)) then
    return unwritten(("%.7g"):format(got))
  elseif verdict.mismatches > 1 and (y:ne(x) * wrong):sum() == 0 then
    return unwritten "the input"
  end
end

return leftovers
