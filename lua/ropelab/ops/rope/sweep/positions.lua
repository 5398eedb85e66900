-- Where a sweep's tokens are: never all at position 0, where RoPE changes nothing, and elsewhere
-- for the check after timing.
local create = require "ropelab.tensor.create"
local grids = require "ropelab.ops.rope.grid"
local lengths = require "ropelab.ops.rope.sweep.lengths"
local plan = require "ropelab.ops.rope.plan"
local scenes = require "ropelab.ops.rope.scene"
local validate = require "ropelab.base.validate"

local positions = {}

-- Ids start at 1, and even a lone token's needs a second value to move to.
local FEWEST_IDS = 3
local ID_DTYPES = { ids = "i64", fractions = "f32" }

---@param p ropelab.Params
---@return integer[] cu_seqlens
---@return integer longest
local function boundaries_of(p)
  return lengths.boundaries(p.lengths, p.batch, p.batch * (p.seq - p.margin))
end

---@param rope ropelab.Rope
---@return number # how many positions the plan has angles for; 0 if it has them by token
local function room_in(rope)
  local _, table_ = next(plan.tables(rope) or {})
  if not table_ then
    return math.huge
  end
  return plan.tables(rope).cos and #table_.shape > 2 and 0 or table_.shape[1]
end

---@param p ropelab.Params
---@return integer # of one sequence, or of all in layout thd
local function tokens_in_line(p)
  return (p.layout == "thd" and p.batch or 1) * (p.seq - p.margin)
end

---@param grid ropelab.Grid
---@return integer
function positions.grid_tokens(grid)
  local count = 1
  for _, size in ipairs(grid.shape) do
    count = count * validate.integer("rope_case", "each size of grid_shape", size, 1)
  end
  return count
end

---@param p ropelab.Params
---@param rope ropelab.Rope
---@return ropelab.Grid
local function grid_of(p, rope)
  local shape = p.grid_shape == "even"
      and grids.factor(tokens_in_line(p) - p.grid_prefix, rope.axes)
    or p.grid_shape
  local grid = { shape = shape, prefix = p.grid_prefix, start = {} }
  for a = 1, rope.axes do
    grid.start[a] = math.max(p.past, positions.grid_tokens(grid) == 1 and 1 or 0)
  end
  return grid
end

---@param p ropelab.Params
---@return integer # the rows of a table that serves all the positions that the point may get
function positions.rows(p)
  local _, longest = boundaries_of(p)
  if ID_DTYPES[p.positions] then
    return math.max(p.past + p.seq, FEWEST_IDS)
  elseif p.positions == "grid" then
    return p.past + tokens_in_line(p) + 1
  end
  local may_move = longest == 1 or p.layout == "thd"
  return p.past + math.max(p.seq, longest) + (may_move and 2 or 0)
end

---@param p ropelab.Params
---@param rope ropelab.Rope
---@return integer # how many of those one call can read
function positions.rows_read(p, rope)
  local _, longest = boundaries_of(p)
  if ID_DTYPES[p.positions] then
    return math.min(p.past + p.seq, p.batch * (p.seq - p.margin))
  end
  return p.positions == "grid" and math.max(unpack(grid_of(p, rope).shape)) or longest
end

---@param p ropelab.Params
---@param rope ropelab.Rope
---@return table # the options of a call that say where its tokens are, with recipes for tensors
function positions.place(p, rope)
  local room, dtype = room_in(rope), ID_DTYPES[p.positions]
  if dtype then
    local has_axes = rope.sections or plan.has_matrix(rope)
    local axes = (has_axes and "a" or "") .. (p.layout == "thd" and "s" or "bs")
    local sizes = { a = rope.axes, b = p.batch, s = tokens_in_line(p) }
    local high = math.max(p.past + p.seq, math.min(FEWEST_IDS, room))
    local low = high > 1 and 1 or 0
    return { positions = { axes = axes, sizes = sizes, dtype = dtype, low = low, high = high } }
  elseif p.positions == "grid" then
    return { grid = grid_of(p, rope) }
  end
  local values, longest = boundaries_of(p)
  local call = { offset = p.past > 0 and p.past or longest == 1 and room > 1 and 1 or nil }
  if p.layout == "thd" then
    call.cu_seqlens = { axes = "n", sizes = { n = #values }, dtype = "i32", values = values }
  end
  return call
end

---@param scene ropelab.Scene
---@return fun(seed: integer)
local function id_mover(scene)
  local recipe, ids = scene.case.call.positions, scene.call.positions:view { -1 }
  local first, choices = ids:get(1) - recipe.low, recipe.high - recipe.low
  return function(seed)
    scenes.redraw_positions(scene, seed)
    -- A few ids could be drawn the same again.
    ids:set(1, recipe.low + (first + 1 + seed % math.max(1, choices - 1)) % choices)
  end
end

---Every sequence but the first starts one token sooner, so the work stays nearly the same.
---@param scene ropelab.Scene
local function move_boundaries(scene)
  local values = scene.case.call.cu_seqlens.values
  local moved, count = {}, #values
  for i, value in ipairs(values) do
    moved[i] = i < count and math.max(0, value - 1) or value
  end
  if (scene.call.offset or 0) + moved[count] - moved[count - 1] <= room_in(scene.rope) then
    local tensor = scene.call.cu_seqlens
    tensor:copy(create.tensor(moved, { dtype = tensor.dtype, device = tensor.device }))
  end
end

---@param scene ropelab.Scene
---@return fun(seed: integer) # writes other positions than the first into the call's tensors
function positions.mover(scene)
  if scene.call.positions then
    return id_mover(scene)
  end
  return function()
    if scene.call.cu_seqlens then
      move_boundaries(scene)
    end
  end
end

return positions
