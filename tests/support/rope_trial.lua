-- A drawn call of RoPE on heavy-tailed inputs, and a kernel that can be made to differ from it.
local eager = require "support.eager_rope"
local merge = require("ropelab.base.tables").merge
local rl = require "ropelab"

local TRAINED = "original_max_position_embeddings"

local function pick(list)
  return list[math.random(#list)]
end

local function log_uniform(low, high)
  return low * (high / low) ^ math.random()
end

local function count_between(low, high)
  return math.floor(log_uniform(low, high + 1))
end

local function draw_scaling(kind, plan)
  local scaling = { type = kind, factor = pick { 2, 4, 8, 16, 32 } }
  if kind == "llama3" then
    return merge(scaling, { low_freq_factor = 1, high_freq_factor = 4, [TRAINED] = 8192 })
  elseif kind == "longrope" then
    scaling.short_factor, scaling.long_factor = {}, {}
    for pair = 1, plan.rotary_dim / 2 do
      scaling.short_factor[pair] = 1 + pair / plan.rotary_dim * (1 + math.random())
      scaling.long_factor[pair] = scaling.factor ^ (2 * pair / plan.rotary_dim) + math.random() / 9
    end
  end
  scaling[TRAINED] = kind ~= "linear" and pick { 2048, 4096, 32768 } or nil
  return scaling
end

-- Channels and tokens of very different sizes, and some channels far from zero, as in real models.
local function heavy_tailed(shape, device)
  local function randn(sizes)
    return rl.randn(sizes, { device = device, seed = math.random(2 ^ 30) })
  end
  local channels, tokens = { shape[3], shape[4] }, { shape[1], shape[2], 1, 1 }
  local values = randn(shape) * (randn(tokens) * 0.5):exp() + randn(channels) ^ 3
  return (values * randn(channels):exp()):clamp(-9000, 9000)
end

-- A trial has the `plan` and `call` that are checked, and the `kernel` that makes the output. Until
-- a fault is planted, the two agree.
local Trial = {}
Trial.__index = Trial

function Trial:agree(changes)
  self.plan = merge(self.plan, changes)
  self.kernel.plan = self.plan
end

function Trial:use(changes)
  self.kernel.plan = merge(self.kernel.plan, changes)
  for key, value in pairs(changes) do
    self.kernel.plan[key] = value or nil
  end
end

function Trial:scale(kinds)
  self:agree { scaling = draw_scaling(pick(kinds), self.plan) }
  return self.plan.scaling
end

-- Positions [axes, b, s], from a function of the row, the token from 0, and the axis.
function Trial:positions(position_of, axes, dtype)
  local values = {}
  for axis = 1, axes or 1 do
    values[axis] = {}
    for row = 1, self.batch do
      values[axis][row] = {}
      for token = 0, self.seq - 1 do
        values[axis][row][token + 1] = position_of(row, token, axis)
      end
    end
  end
  return rl.tensor(values, { dtype = dtype or "i64", device = self.device })
end

function Trial:count_from(start)
  self.kernel.positions = self:positions(function(_, token)
    return start + token
  end)
end

function Trial:give_ids(position_of)
  self.kernel.positions = self:positions(position_of)
  self.call = { positions = self.kernel.positions:select(1, 1) }
end

-- M-RoPE: some text, and then an image.
function Trial:text_and_image()
  local count, text, width = self.plan.rotary_dim / 2, math.random(0, 20), math.random(2, 24)
  local side = math.floor(count * pick { 0.25, 0.3125 })
  local order = pick { "blocks", "interleaved" }
  self:agree { sections = { count - 2 * side, side, side }, section_order = order }
  self.kernel.positions = self:positions(function(_, token, axis)
    local patch = math.max(token - text, 0)
    return math.min(token, text) + ({ 0, math.floor(patch / width), patch % width })[axis]
  end, 3)
  self.call = { positions = self.kernel.positions }
end

-- An image or a video, on a grid or at fractional coordinates.
function Trial:image()
  local count, axes, sections = self.plan.rotary_dim / 2, math.random(2, 4), {}
  local grid = { shape = {}, start = {}, step = {} }
  local tokens, fractional = 1, math.random() < 0.3
  for axis = 1, axes do
    sections[axis] = math.floor(count / axes) + (axis == 1 and count % axes or 0)
    local room = math.floor(self.seq / tokens)
    grid.shape[axis] = axis == axes and room or count_between(1, room ^ (1.5 / (axes - axis + 1)))
    grid.start[axis], grid.step[axis] = pick { 0, 0, 1, -3 }, fractional and 0.75 or 1
    tokens = tokens * grid.shape[axis]
  end
  self.seq = tokens
  self:agree {
    sections = sections,
    section_freqs = "restart",
    base = pick { 100, 256, 1e4 },
    pairing = pick { "half", "interleaved", "section_half" },
  }
  self.kernel.positions = self:positions(function(_, token, axis)
    for later = axis + 1, axes do
      token = math.floor(token / grid.shape[later])
    end
    return grid.start[axis] + grid.step[axis] * (token % grid.shape[axis])
  end, axes, fractional and "f64" or "i64")
  self.call = pick { { grid = grid }, { positions = self.kernel.positions } }
end

function Trial:read_axes(source_of)
  local read, positions = {}, self.kernel.positions
  for axis = 1, positions.shape[1] do
    read[axis] = source_of(axis, positions.shape[1]) - 1
  end
  local index = rl.tensor(read, { dtype = "i64", device = self.device })
  self.kernel.positions = positions:index_select(1, index)
end

function Trial:swap_axes()
  local first = math.random(#self.plan.sections - 1)
  self:read_axes(function(axis)
    return axis == first and first + 1 or axis == first + 1 and first or axis
  end)
end

function Trial:read_one_axis()
  local only = math.random(#self.plan.sections)
  self:read_axes(function()
    return only
  end)
end

-- `setup` has `device`, `arithmetic` and `most_tokens`. With `input(seq)`, which gives [1, seq,
-- heads, head_dim], it also has `head_dim`.
function Trial.draw(setup, seed)
  math.randomseed(seed)
  local head_dim = setup.head_dim or pick { 32, 64, 64, 128 }
  local t = setmetatable(merge(setup, { kernel = {}, plan = {}, batch = pick { 1, 1, 2 } }), Trial)
  t.seq, t.layout = count_between(1, setup.most_tokens), pick { "bshd", "bhsd" }
  t:agree {
    head_dim = head_dim,
    rotary_dim = pick { head_dim, head_dim, head_dim / 2 },
    pairing = pick { "half", "interleaved" },
    base = pick { 1e4, 1e5, 5e5, 1e6 },
  }
  t.call = { offset = pick { 0, 0, 0, count_between(1, 8000), count_between(8000, 1e6) } }
  t:count_from(t.call.offset)
  return t
end

-- Gives the plan, x and y.
function Trial.run(t)
  local shape = { t.batch, t.seq, math.random(2, 4), t.plan.head_dim }
  local x = t.input and t.input(t.batch, t.seq) or heavy_tailed(shape, t.device)
  x = x:to { dtype = pick(eager.DTYPES[t.arithmetic]) }
  local y = eager.rotate(x, t.kernel, t.arithmetic)
  y = t.spoil and t.spoil(x, y) or y
  local function laid_out(tensor)
    return t.layout == "thd" and tensor:select(1, 1)
      or tensor:transpose(2, t.layout == "bhsd" and 3 or 2)
  end
  return rl.rope(merge(t.plan, { layout = t.layout })), laid_out(x), laid_out(y)
end

Trial.pick, Trial.log_uniform, Trial.count_between = pick, log_uniform, count_between
Trial.draw_scaling, Trial.TRAINED = draw_scaling, TRAINED

return Trial
