-- A call and its output in one form, on which a guess can be tried: layout bshd, a position id for
-- every token, and tables that positions index.
local cat = require("ropelab.tensor.gather").cat
local create = require "ropelab.tensor.create"
local plan = require "ropelab.ops.rope.plan"
local reference = require "ropelab.ops.rope.reference"
local tables = require "ropelab.base.tables"

---@class ropelab.ExplainCase
---@field rope ropelab.Rope
---@field x ropelab.Tensor
---@field y ropelab.Tensor
---@field positions? ropelab.Tensor i64 [axes, batch, seq]; else `placement` says where tokens are
---@field placement? table options of a call
---@field backward? boolean

local case = { WHERE = "rope:explain" }

local SAMPLE_TOKENS, SAMPLE_HEADS = 48, 16

---A view as [batch, seq, heads, channels].
---@param tensor ropelab.Tensor
---@param layout string
---@return ropelab.Tensor
function case.as_bshd(tensor, layout)
  if layout == "thd" then
    return tensor:expand { 1, unpack(tensor.shape) }
  end
  return tensor:transpose(2, layout == "sbhd" and 1 or layout == "bhsd" and 3 or 2)
end

---@param rope ropelab.Rope
---@return table # what the plan was made from
function case.plan_options(rope)
  return plan.state(case.WHERE, rope).options
end

---@param positions ropelab.Tensor
---@return integer # the tokens before any packed rows that are in no sequence
local function count_placed(positions)
  local count = positions.shape[3]
  while count > 0 and positions:get(1, 1, count) == -2 ^ 63 do
    count = count - 1
  end
  return count
end

---@param original ropelab.ExplainCase as the user gave it, with a `placement`
---@return ropelab.ExplainCase # without the packed rows that are in no sequence
function case.normalise(original)
  local rope, placement = original.rope, original.placement or {}
  local positions = reference.positions(case.WHERE, rope, original.x, placement)
  local tokens = placement.cu_seqlens and count_placed(positions) or positions.shape[3]
  local changes, given = { layout = "bshd" }, case.plan_options(rope)
  if given.cos and #given.cos.shape > 2 then -- a row for each token: number the tokens instead
    local shape = given.cos.shape
    changes.cos = given.cos:contiguous():view { -1, shape[#shape] }
    changes.sin = given.sin:contiguous():view { -1, shape[#shape] }
    local numbers = create.arange(shape[1] * shape[2], { device = "cpu" })
    positions:copy(numbers:view { shape[1], shape[2] })
  end
  return {
    rope = rope:with(changes),
    x = case.as_bshd(original.x, rope.layout):narrow(2, 1, tokens),
    y = case.as_bshd(original.y, rope.layout):narrow(2, 1, tokens),
    positions = positions:narrow(3, 1, tokens):to { device = original.x.device },
    backward = original.backward,
  }
end

---The first few, since neighbours reveal frequencies; then an even spread, up to the last.
---@param count integer
---@return integer[] # counted from 0
local function choose_tokens(count)
  local chosen, neighbours = {}, SAMPLE_TOKENS / 4
  for i = 0, math.min(count, SAMPLE_TOKENS) - 1 do
    local spread = (count - 1) * ((i - neighbours + 1) / (SAMPLE_TOKENS - neighbours)) ^ 2
    chosen[i + 1] = i < neighbours and i or math.max(chosen[i] + 1, math.floor(spread))
  end
  return chosen
end

---A few tokens and heads of a normal case: enough to fit numbers, and to reject most guesses.
---@param whole ropelab.ExplainCase
---@return ropelab.ExplainCase
function case.sample(whole)
  local batch, seq, heads = unpack(whole.x.shape)
  local tokens = choose_tokens(batch * seq)
  ---@param tensor any
  ---@param batch_dim integer
  ---@return ropelab.Tensor
  local function gather(tensor, batch_dim)
    local parts = {}
    for i, token in ipairs(tokens) do
      parts[i] = tensor
        :narrow(batch_dim, math.floor(token / seq) + 1, 1)
        :narrow(batch_dim + 1, token % seq + 1, 1)
    end
    return cat(parts, batch_dim + 1)
  end
  return tables.merge(whole, {
    x = gather(whole.x:narrow(3, 1, math.min(heads, SAMPLE_HEADS)), 1),
    y = gather(whole.y:narrow(3, 1, math.min(heads, SAMPLE_HEADS)), 1),
    positions = gather(whole.positions, 2),
  })
end

---@param subject ropelab.ExplainCase
---@return table # the options of the call that the case describes
function case.call_options(subject)
  local ids = subject.positions
  if ids and ids.shape[1] == 1 then
    ids = ids:select(1, 1)
  end
  return tables.merge(subject.placement or {}, { positions = ids, backward = subject.backward })
end

---@param subject ropelab.ExplainCase
---@param bound table how to judge: `arithmetic`, `pair_rtol`, `truncates`, or `atol` and `rtol`
---@param wrong? ropelab.Tensor gets 1 at each mismatch
---@return ropelab.Verdict
function case.judge(subject, bound, wrong)
  local options = tables.merge(case.call_options(subject), bound)
  return reference.judge(case.WHERE, subject.rope, subject.x, subject.y, options, wrong)
end

---The position of each token for each pair, as f64 [batch, seq, pairs].
---@param subject ropelab.ExplainCase
---@return ropelab.Tensor
function case.pair_positions(subject)
  -- A plan whose every frequency is 2^-64 turns (1, 0) into (1, position * 2^-64).
  local rope, scale = subject.rope, 2 ^ -64
  local _, batch, seq = unpack(subject.positions.shape)
  local pairs_count = rope.rotary_dim / 2
  local f64 = { dtype = "f64", device = subject.x.device }
  local probe = plan.new {
    head_dim = rope.rotary_dim,
    inv_freq = create.full({ pairs_count }, scale, f64),
    sections = rope.sections,
    section_order = rope.section_order,
  }
  local units = create.zeros({ rope.rotary_dim }, f64)
  units:narrow(1, 1, pairs_count):fill(1)
  local turned = probe:reference(
    units:expand { batch, seq, 1, rope.rotary_dim },
    { positions = case.call_options(subject).positions }
  )
  return turned:select(3, 1):narrow(3, pairs_count + 1, pairs_count) / scale
end

return case
