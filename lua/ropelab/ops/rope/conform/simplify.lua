-- The ways to make a RoPE case smaller and plainer.
local grids = require "ropelab.ops.rope.grid"

local TABLES = { "freqs", "cos", "sin", "cos_sin" }
-- The options of a plan that can go, grouped where one needs another.
local PLAN_OPTIONS = {
  { "scaling", "seq_len" },
  { "xpos" },
  { "section_freqs" },
  { "sections", "section_order", "section_freqs" },
  { "cos", "sin" },
  { "freqs" },
  { "cos_sin" },
  { "inv_freq" },
  { "angles" },
  { "amplitude" },
  { "base" },
  { "layout" },
  { "pairing" },
}

---@param list? any[]
---@param length number
local function truncate(list, length)
  for i = list and #list or 0, length + 1, -1 do
    list[i] = nil ---@diagnostic disable-line: need-check-nil
  end
end

---@param case ropelab.RopeCase
---@return integer
local function rotary_dim(case)
  return case.plan.rotary_dim or case.plan.head_dim
end

---@param case ropelab.RopeCase
---@return ropelab.TensorRecipe[] # those with an entry for each token
local function token_recipes(case)
  local recipes = { case.call.positions }
  if case.plan.cos and case.plan.cos.axes:find "b" then
    recipes = { case.plan.cos, case.plan.sin }
  end
  return recipes
end

---@type ropelab.CaseEdit
local function set_batch(case, batch)
  case.batch = batch
  for _, recipe in ipairs(token_recipes(case)) do
    recipe.sizes.b = recipe.sizes.b and math.min(recipe.sizes.b, batch)
  end
  local offset = case.call.offset
  if type(offset) == "table" then
    truncate(offset.values or offset, batch)
    offset.sizes = offset.sizes and { n = batch }
  end
end

---@type ropelab.CaseEdit
local function set_seq(case, seq)
  case.seq = seq
  for _, recipe in ipairs(token_recipes(case)) do
    recipe.sizes.s = seq
  end
  local boundaries = case.call.cu_seqlens or {}
  boundaries = boundaries.values or boundaries
  for i, boundary in ipairs(boundaries) do
    boundaries[i] = math.min(boundary, seq * (case.call.cp and case.call.cp.size or 1))
  end
end

---@type ropelab.CaseEdit
local function set_pairs(case, count)
  local plan, before = case.plan, rotary_dim(case)
  plan.head_dim = plan.head_dim - before + 2 * count
  plan.rotary_dim = plan.rotary_dim and 2 * count
  for _, name in ipairs(TABLES) do
    if plan[name] then
      plan[name].sizes.d = plan[name].sizes.d == before and 2 * count or count
    end
  end
  if plan.inv_freq and plan.inv_freq.sizes then
    plan.inv_freq.sizes.p = count
  end
  if plan.sections then
    plan.sections = grids.even_sections(count, #plan.sections)
  end
  truncate(plan.inv_freq, count)
  truncate(plan.scaling and plan.scaling.short_factor, count)
  truncate(plan.scaling and plan.scaling.long_factor, count)
end

---Calls `lower` for each size of the case, with its least value, its value and how to set it.
---@param current fun(): ropelab.RopeCase
---@param lower fun(least: integer, value: integer, set: ropelab.CaseEdit)
local function lower_sizes(current, lower)
  lower(1, current().batch, set_batch)
  local grid = current().call.grid or { shape = {} }
  for dim, size in ipairs(grid.shape) do
    lower(1, size, function(case, value)
      case.call.grid.shape[dim] = value
    end)
  end
  lower(0, grid.prefix or 0, function(case, value)
    case.call.grid.prefix = value > 0 and value or nil
  end)
  lower(1, current().seq, set_seq)
  for i, heads in ipairs(current().heads) do
    lower(1, heads, function(case, value)
      case.heads[i] = value
      local sizes = (case.plan.inv_freq or {}).sizes or {}
      sizes.h = sizes.h and value
    end)
  end
  lower(0, current().plan.rotary_offset or 0, function(case, value)
    case.plan.rotary_offset = value > 0 and value or nil
  end)
  lower(0, current().plan.head_dim - rotary_dim(current()), function(case, passing)
    case.plan.head_dim = rotary_dim(case) + passing
  end)
  lower(1, rotary_dim(current()) / 2, set_pairs)
  local offset = current().call.offset
  lower(1, type(offset) == "number" and offset or 0, function(case, value)
    case.call.offset = value
  end)
end

---Offers each way to do without a feature.
---@param try fun(edit: fun(case: ropelab.RopeCase))
local function drop_features(try)
  for i = 1, 2 do
    try(function(case)
      case.heads, case.v_heads = { math.max(1, case.heads[i] or case.heads[1]) }, nil
      case.x, case.y = { case.x[i] or case.x[1] }, { case.y[i] or case.y[1] }
    end)
  end
  for _, key in ipairs { "configs", "v_heads", "backward_first" } do
    try(function(case)
      case[key] = nil
    end)
  end
  for _, side in ipairs { "x", "y" } do
    for _, key in ipairs { "order", "pad", "step", "start", "broadcast" } do
      try(function(case)
        for _, memory in ipairs(case[side]) do
          memory[key] = nil
        end
      end)
    end
  end
  for _, key in ipairs { "positions", "grid", "offset", "cp", "cu_seqlens" } do
    try(function(case)
      case.call[key] = nil
    end)
  end
  for _, key in ipairs { "axes", "start", "step" } do
    try(function(case)
      (case.call.grid or {})[key] = nil
    end)
  end
  for _, keys in ipairs(PLAN_OPTIONS) do
    try(function(case)
      for _, key in ipairs(keys) do
        case.plan[key] = nil
      end
    end)
  end
  try(function(case)
    case.output = "out"
  end)
  try(function(case)
    case.dtype = "f32"
    for _, name in ipairs(TABLES) do
      (case.plan[name] or {}).dtype = "f32"
    end
  end)
  try(function(case)
    if case.plan.rotary_dim == case.plan.head_dim then
      case.plan.rotary_dim = nil
    end
  end)
end

---@param shrinker ropelab.Shrinker
return function(shrinker)
  drop_features(shrinker.try)
  lower_sizes(shrinker.current, shrinker.lower)
end
