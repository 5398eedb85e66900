-- Where a sweep's tokens are: never all at position 0, where RoPE changes nothing, and elsewhere
-- for the check after timing.
local create = require "ropelab.tensor.create"
local lengths = require "ropelab.ops.rope.sweep.lengths"
local plan = require "ropelab.ops.rope.plan"
local scenes = require "ropelab.ops.rope.scene"

local positions = {}

-- Ids start at 1, and even a lone token's needs a second value to move to.
local FEWEST_IDS = 3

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
---@return integer # the rows of a table that serves all the positions that the point may get
function positions.rows(p)
  local _, longest = boundaries_of(p)
  if p.positions == "ids" then
    return math.max(p.past + p.seq, FEWEST_IDS)
  end
  local may_move = longest == 1 or p.layout == "thd"
  return p.past + math.max(p.seq, longest) + (may_move and 2 or 0)
end

---@param p ropelab.Params
---@param rope ropelab.Rope
---@return table # the options of a call that say where its tokens are, with recipes for tensors
function positions.place(p, rope)
  local tokens, room = p.seq - p.margin, room_in(rope)
  if p.positions == "ids" then
    local axes = (rope.sections and "a" or "") .. (p.layout == "thd" and "t" or "bs")
    local sizes = { a = 3, b = p.batch, s = tokens, t = p.batch * tokens }
    local high = math.max(p.past + p.seq, math.min(FEWEST_IDS, room))
    local low = high > 1 and 1 or 0
    return { positions = { axes = axes, sizes = sizes, dtype = "i64", low = low, high = high } }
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
