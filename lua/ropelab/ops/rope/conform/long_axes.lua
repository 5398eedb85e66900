-- The options of several axes, for the long cases. A case takes a plan, and then a place.
local grids = require "ropelab.ops.rope.grid"

local PREFIX, SUFFIX = 3, 2

---@param plan table
---@return integer
local function pair_count(plan)
  return (plan.rotary_dim or plan.head_dim) / 2
end

---@param plan table
---@return integer
local function axis_count(plan)
  return plan.sections and #plan.sections or plan.inv_freq and plan.inv_freq.sizes.a or 1
end

---@param count integer
---@param freqs "shared"|"restart"
---@param pairing? string
---@return ropelab.LongOption
local function with_sections(count, freqs, pairing)
  return function(case)
    local plan = case.plan
    plan.sections, plan.section_freqs = grids.even_sections(pair_count(plan), count), freqs
    plan.pairing = pairing or plan.pairing
  end
end

---@param axes "ap"|"ahp"
---@return ropelab.LongOption
local function with_matrix(axes)
  return function(case)
    case.heads = axes == "ahp" and { 3, case.heads[2] and 3 } or case.heads
    local sizes = { a = 2, h = case.heads[1], p = pair_count(case.plan) }
    case.plan.inv_freq = { axes = axes, sizes = sizes, dtype = "f32", low = -1, high = 1 }
  end
end

---@type ropelab.LongOption
local function with_xpos(case, rows)
  case.plan.xpos = { scale_base = rows, center = math.floor(rows / 4) }
end

---@param is_moved boolean it has tokens round it, its axes reversed, and fractional steps
---@return ropelab.LongOption
local function on_grid(is_moved)
  return function(case)
    local count = axis_count(case.plan)
    local grid = { shape = grids.factor(case.seq - (is_moved and PREFIX + SUFFIX or 0), count) }
    if is_moved then
      grid.prefix, grid.axes, grid.start, grid.step = PREFIX, {}, {}, {}
      for a = 1, count do
        grid.axes[a], grid.start[a], grid.step[a] = count + 1 - a, 2 - 3 * a, 0.375 * a
      end
    end
    case.call.grid = grid
  end
end

---@param dtype string
---@return ropelab.LongOption
local function at_positions(dtype)
  return function(case, rows)
    local count = axis_count(case.plan)
    local axes = (count > 1 and "a" or "") .. (case.plan.layout == "thd" and "s" or "bs")
    local sizes = { a = count, b = case.batch, s = case.seq }
    case.call.positions = { axes = axes, sizes = sizes, dtype = dtype, low = -9, high = rows }
  end
end

return {
  PLANS = {
    with_sections(3, "restart"),
    with_sections(4, "shared"),
    with_sections(2, "restart", "section_half"),
    with_matrix "ap",
    with_matrix "ahp",
    with_xpos,
  },
  PLACES = { on_grid(false), on_grid(true), at_positions "f32", at_positions "i32" },
}
