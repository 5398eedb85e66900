-- A call and its output in one form, on which a guess can be tried: layout bshd, a position for
-- every token, and tables that positions index.
local cat = require("ropelab.tensor.gather").cat
local create = require "ropelab.tensor.create"
local merge = require("ropelab.base.tables").merge
local native = require "ropelab.base.native"
local plan = require "ropelab.ops.rope.plan"
local reference = require "ropelab.ops.rope.reference"

---@class ropelab.ExplainCase
---@field rope ropelab.Rope
---@field x ropelab.Tensor
---@field y ropelab.Tensor
---@field placement table the options of the user's call that say where tokens are
---@field backward? boolean
---@field positions? ropelab.Tensor [axes, batch, seq]; in the normal form it overrides `placement`
---@field numbers? ropelab.Tensor [1, batch, seq]: each token's place in the whole tensor, from 0
---@field seq? integer the length of the whole tensor's rows

local case = { WHERE = "rope:explain" }

local SAMPLE_TOKENS, SAMPLE_ROWS = 60, 360

-- Changes to a plan that take away where its angles come from.
case.NO_SOURCE = { inv_freq = false, freqs = false, cos = false, sin = false, cos_sin = false }
case.NO_FREQUENCIES = merge(case.NO_SOURCE, { base = false, scaling = false, seq_len = false })

---A view as [batch, seq, heads, channels].
---@param tensor ropelab.Tensor
---@param layout string
---@return ropelab.Tensor
function case.as_bshd(tensor, layout)
  if layout == "thd" then
    return tensor:unsqueeze(1)
  end
  return tensor:transpose(2, layout == "sbhd" and 1 or layout == "bhsd" and 3 or 2)
end

---@param rope ropelab.Rope
---@return table # what the plan was made from
function case.plan_options(rope)
  return plan.state(case.WHERE, rope).options
end

---A guess may ask for what cannot be, such as a position outside the table. Then it gives nothing.
---@param body function
---@param ... any
---@return any, any
function case.if_possible(body, ...)
  native.last_status = 0
  local ran, first, second = pcall(body, ...)
  if ran then
    return first, second
  elseif native.last_status ~= native.C.RL_ERROR_ARGUMENT then
    error(first, 0)
  end
end

---@param tensor ropelab.Tensor
---@param dim integer
---@param indices integer[] from 0
---@return ropelab.Tensor
function case.pick(tensor, dim, indices)
  return tensor:index_select(dim, create.tensor(indices, { dtype = "i64", device = tensor.device }))
end

---@param positions ropelab.Tensor on the CPU
---@return integer first, integer count # of the tokens that are in a sequence, and on the grid
local function placed_tokens(positions)
  local row = positions:select(1, 1):select(1, 1)
  local placed, first = row:gt(-2 ^ 62), 1
  local count = placed:sum()
  if count < row:numel() then
    first = placed:cumsum(1):eq(0):sum() + 1
  end
  return first, count
end

---@param original ropelab.ExplainCase as the user gave it
---@return ropelab.ExplainCase? # without the tokens that have no position; nil if none is left
function case.normalise(original)
  local rope, placement, device = original.rope, original.placement, original.x.device
  local positions = reference.positions(case.WHERE, rope, original.x, placement)
  local first, seq = 1, positions.shape[3]
  if placement.cu_seqlens or placement.grid then
    first, seq = placed_tokens(positions)
  end
  if seq == 0 then
    return nil
  end
  local changes, given, batch = { layout = "bshd" }, case.plan_options(rope), positions.shape[2]
  if given.cos and #given.cos.shape > 2 then -- a row for each token: number the tokens instead
    local shape = given.cos.shape
    changes.cos = given.cos:reshape { -1, shape[#shape] }
    changes.sin = given.sin:reshape { -1, shape[#shape] }
    local rows = create.arange(shape[1] * shape[2], { device = "cpu" })
    positions:copy(rows:view { shape[1], shape[2] })
  end
  return merge(original, {
    rope = rope:with(changes),
    x = case.as_bshd(original.x, rope.layout):narrow(2, first, seq),
    y = case.as_bshd(original.y, rope.layout):narrow(2, first, seq),
    positions = positions:narrow(3, first, seq):to { device = device },
    numbers = create.arange(batch * seq, { device = device }):view { 1, batch, seq },
    seq = seq,
  })
end

---@param subject ropelab.ExplainCase in the normal form
---@param most integer
---@return ropelab.ExplainCase # with no more heads than that, if its heads share their angles
function case.first_heads(subject, most)
  local heads = subject.x.shape[3]
  heads = plan.has_head_angles(subject.rope) and heads or math.min(heads, most)
  return merge(subject, { x = subject.x:narrow(3, 1, heads), y = subject.y:narrow(3, 1, heads) })
end

---The first few, since neighbours reveal frequencies; then pairs of neighbours, ever further
---apart, up to the last.
---@param count integer
---@return integer[] # counted from 0
local function choose_tokens(count)
  local chosen, first = {}, SAMPLE_TOKENS / 5
  for i = 0, math.min(count, SAMPLE_TOKENS) - 1 do
    local spread = (count - 2) * ((i - first + 2) / (SAMPLE_TOKENS - first)) ^ 2
    local jumps = i >= first and i % 2 == 0
    chosen[i + 1] = math.max((chosen[i] or -1) + 1, jumps and math.floor(spread) or 0)
  end
  return chosen
end

---A few tokens and heads, as one row: enough to fit numbers, and to reject most guesses.
---@param whole ropelab.ExplainCase in the normal form
---@param usable? integer[] the tokens to choose from, counted from 0; all by default
---@return ropelab.ExplainCase
function case.sample(whole, usable)
  local seq = assert(whole.seq)
  local tokens, rows = choose_tokens(usable and #usable or whole.numbers:numel()), {}
  for _, token in ipairs(tokens) do
    token = usable and usable[token + 1] or token
    local row = math.floor(token / seq) + 1
    if #rows == 0 or rows[#rows].row ~= row then
      rows[#rows + 1] = { row = row, places = {} }
    end
    table.insert(rows[#rows].places, token % seq)
  end
  local sample = case.first_heads(whole, math.ceil(SAMPLE_ROWS / #tokens))
  for name, dim in pairs { x = 1, y = 1, positions = 2, numbers = 2 } do
    local parts = {}
    for i, part in ipairs(rows) do
      parts[i] = case.pick(sample[name]:narrow(dim, part.row, 1), dim + 1, part.places)
    end
    sample[name] = cat(parts, dim + 1)
  end
  return sample
end

---@param subject ropelab.ExplainCase
---@return table # the options of the call that the case describes
function case.call_options(subject)
  local ids = subject.positions
  local places = ids and { positions = ids.shape[1] == 1 and ids:select(1, 1) or ids }
  return merge(places or subject.placement, { backward = subject.backward })
end

---@param subject ropelab.ExplainCase
---@param bound table how to judge: see reference.judge
---@param wrong? ropelab.Tensor gets 1 at each mismatch
---@return ropelab.Verdict
function case.judge(subject, bound, wrong)
  local options = merge(case.call_options(subject), bound)
  return reference.judge(case.WHERE, subject.rope, subject.x, subject.y, options, wrong)
end

---@param subject ropelab.ExplainCase
---@return ropelab.Tensor # the f64 answer
function case.answer(subject)
  return (subject.rope:reference(subject.x, case.call_options(subject)))
end

---The axis that each pair follows under a plan's sections.
---@param rope ropelab.Rope
---@return integer[]
local function section_axes(rope)
  local axes, sections = {}, rope.sections or { rope.rotary_dim / 2 }
  for axis, count in ipairs(sections) do
    for _ = 1, count do
      local turn = #axes % 3 + 1
      local mixed = rope.section_order == "interleaved"
        and (#axes < 3 * sections[turn] and turn or 1)
      axes[#axes + 1] = mixed or axis
    end
  end
  return axes
end

---@param rope ropelab.Rope with one frequency for each pair
---@return number[]
function case.frequencies(rope)
  local own, list = native.C.rl_rope_inv_freq(plan.state(case.WHERE, rope).native), {}
  while #list < rope.rotary_dim / 2 do -- this use keeps the plan, and so its memory, alive
    list[#list + 1] = own[#list]
  end
  return list
end

---@param rope ropelab.Rope
---@return number[]? frequencies of each pair; nil for a plan that reads tables
---@return integer[]? axes of each pair; both are nil unless each pair follows one, in all heads
function case.spectrum(rope)
  if plan.tables(rope) then
    return nil, section_axes(rope)
  elseif plan.has_head_angles(rope) then
    return nil
  elseif not plan.has_matrix(rope) then
    return case.frequencies(rope), section_axes(rope)
  end
  local given, frequencies, axes = rope:inv_freq { device = "cpu" }, {}, {}
  for axis, row in ipairs(given:view({ rope.axes, -1 }):totable()) do
    for pair, frequency in ipairs(row) do
      if frequency ~= 0 and axis > 1 and frequencies[pair] ~= 0 then
        return nil
      elseif frequency ~= 0 or axis == 1 then
        frequencies[pair], axes[pair] = frequency, axis
      end
    end
  end
  return frequencies, axes
end

---A plan with these frequencies on these axes, and otherwise like the one given.
---@param rope ropelab.Rope
---@param frequencies number[]
---@param axes integer[]
---@return ropelab.Rope
function case.with_spectrum(rope, frequencies, axes)
  local changes = merge(case.NO_FREQUENCIES, { amplitude = rope.amplitude, section_freqs = false })
  changes.inv_freq = frequencies
  if rope.axes > 1 and rope.pairing ~= "section_half" then
    local matrix = {}
    for axis = 1, rope.axes do
      matrix[axis] = {}
      for pair, frequency in ipairs(frequencies) do
        matrix[axis][pair] = axes[pair] == axis and frequency or 0
      end
    end
    changes.inv_freq, changes.sections, changes.section_order = matrix, false, false
  end
  return rope:with(changes)
end

---The case with its angles in a table, whose columns may follow any pairs.
---@param subject ropelab.ExplainCase whose plan has a spectrum
---@param pair_of integer[] for each channel of the slice, counted from 0
---@param angles_of fun(positions: ropelab.Tensor, frequencies: ropelab.Tensor): ropelab.Tensor
---@return ropelab.ExplainCase
function case.with_angles(subject, pair_of, angles_of)
  local rope, device = subject.rope, subject.x.device
  local frequencies, axes = case.spectrum(rope)
  ---@cast frequencies -nil
  ---@cast axes -nil
  local columns, column_axes = {}, {}
  for channel, pair in ipairs(pair_of) do
    columns[channel], column_axes[channel] = frequencies[pair + 1], axes[pair + 1] - 1
  end
  local _, batch, seq = unpack(subject.positions.shape)
  local positions = case.pick(subject.positions:permute { 2, 3, 1 }, 3, column_axes)
  local angles = angles_of(positions, create.tensor(columns, { dtype = "f64", device = device }))
  local changes = merge(case.NO_FREQUENCIES, {
    freqs = angles:to({ dtype = "f32" }):view { batch * seq, -1 },
    amplitude = rope.amplitude,
    angles = false,
    sections = false,
    section_order = false,
    section_freqs = false,
  })
  local rows = create.arange(batch * seq, { device = device }):view { 1, batch, seq }
  return merge(subject, { rope = rope:with(changes), positions = rows })
end

---@param tensor ropelab.Tensor
---@param dtype? string
---@return ropelab.Tensor # rounded to the dtype, if there is one, and back in its own
function case.through(tensor, dtype)
  return tensor:to({ dtype = dtype }):to { dtype = tensor.dtype }
end

return case
