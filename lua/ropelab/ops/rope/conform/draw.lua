-- Draws a valid RoPE call from a seed, as plain data. It makes no tensor and needs no device.
local draw_axes = require "ropelab.ops.rope.conform.draw_axes"
local draw_plan = require "ropelab.ops.rope.conform.draw_plan"
local draw_memory = require "ropelab.ops.rope.conform.draw_memory"
local random = require "ropelab.operator.random"

local chance, integer, list = random.chance, random.integer, random.list
local maybe, pick, draw_tensor = random.maybe, random.pick, draw_memory.tensor

---"plain" keeps to contiguous tensors, out of place, with positions from 0. Only "axes" has the
---options for which a kernel must be registered with `axes = true`.
---@alias ropelab.CaseKind "plain"|"axes"

local LARGE_SHARE, LONG_SHARE = 0.02, 0.2
-- A long case passes one of these, as far as it can with about this many elements.
local TILES, LONG_ELEMENTS = { 64, 128, 256, 256, 512, 1024, 2048, 4096 }, 2e4
local MAX_TABLE_OFFSET = 20

---A Lua list, or a tensor that holds it.
---@param values integer[]
---@param is_vast? boolean
---@return table
local function draw_integers(values, is_vast)
  if chance(0.2) then
    return values
  end
  local dtype = is_vast and "i64" or pick { "i32", "i64" }
  local sizes = { n = #values }
  return {
    axes = "n",
    sizes = sizes,
    dtype = dtype,
    memory = draw_memory.arrangement "n",
    values = values,
  }
end

---@param case ropelab.RopeCase
---@param large_elements? number
local function draw_sizes(case, large_elements)
  local packed = case.plan.layout == "thd"
  case.batch, case.seq = packed and 1 or integer(1, 4), integer(1, packed and 40 or 9)
  case.heads = { pick { 1, 1, 2, 3, 4, 4, 5, 8, 12, 33 }, maybe(0.5, { 0, 1, 1, 2, 3, 4, 8 }) }
  if large_elements then
    case.heads[1] = pick { 1, 7, 12, 16, 32, 33 }
    case.batch = not packed and case.heads[1] == 1 and integer(8, 40) or case.batch
    local heads = case.heads[1] + (case.heads[2] or 0)
    case.seq = case.seq + math.floor(large_elements / (case.batch * heads * case.plan.rotary_dim))
  end
end

---@param case ropelab.RopeCase
local function lengthen(case)
  local packed = case.plan.layout == "thd"
  case.batch = packed and 1 or integer(2, 3)
  case.heads = { integer(1, 3), case.heads[2] and integer(1, 2) }
  local token = case.batch * (case.heads[1] + (case.heads[2] or 0)) * case.plan.head_dim
  local tile = pick(TILES) * (packed and 2 or 1)
  while tile > 256 and tile * token > LONG_ELEMENTS do
    tile = tile / 2
  end
  case.seq = case.seq + tile
end

---Some sequences are empty, and now and then the last rows are in none.
---@param tokens integer
---@param ranks integer
---@return integer[]
local function draw_boundaries(tokens, ranks)
  local unit = ranks > 1 and 2 or 1
  local units = math.floor(tokens / unit)
  units = chance(0.3) and integer(0, units) or units
  local boundaries = list(pick { 0, 1, 2, 3, 6, 15, 16, 70, 300 }, 0, units, unit * ranks)
  table.insert(boundaries, 0)
  table.insert(boundaries, units * unit * ranks)
  table.sort(boundaries)
  return boundaries
end

---Gives the rows that a table needs for these positions.
---@param case ropelab.RopeCase
---@param has_table boolean
---@param axis_count? integer where `positions` has the axes in front
---@return integer
local function draw_positions(case, has_table, axis_count)
  local call, packed = case.call, case.plan.layout == "thd"
  local high = has_table and MAX_TABLE_OFFSET or pick { 20, 2 ^ 17, 2 ^ 24, 2 ^ 30, 2 ^ 33, 2 ^ 45 }
  local low = not has_table and chance(0.2) and -high or 0
  if chance(axis_count and 0.8 or 0.3) then
    local axes = packed and "s" or pick { "bs", "bs", "s" }
    axes = axis_count and chance(0.9) and "a" .. axes or axis_count and "s" or axes
    local sizes = { a = axis_count, b = pick { 1, case.batch, case.batch }, s = case.seq }
    local dtype = high > 2 ^ 30 and "i64" or pick { "i32", "i64" }
    call.positions = draw_tensor(axes, sizes, dtype, low, high)
    return high
  end
  local ranks, sequences = 1, case.batch
  if chance(0.3) then
    ranks = pick { 1, 2, 3, 4, 8 }
    call.cp = { size = ranks, rank = integer(0, ranks - 1) }
  end
  if packed and chance(0.8) then
    local boundaries = draw_boundaries(case.seq, ranks)
    call.cu_seqlens, sequences = draw_integers(boundaries), #boundaries - 1
  elseif ranks > 1 then
    case.seq = case.seq + case.seq % 2
  end
  if chance(0.4) then
    call.offset = draw_integers(list(sequences, low, high), high > 2 ^ 30)
  elseif chance(0.6) then
    call.offset = integer(low, high)
  end
  return case.seq * ranks + (call.offset and high or 0)
end

---As draw_positions, with the plan's axes too, and with the options that came with them.
---@param case ropelab.RopeCase
---@param has_table boolean
---@return number
local function draw_on_axes(case, has_table)
  local count = draw_axes.plan(case, has_table)
  local reach = chance(0.4) and draw_axes.grid(case, count or 1, has_table)
    or draw_positions(case, has_table, count)
  if case.call.positions and not has_table and chance(0.6) then
    case.call.positions.dtype = pick { "f32", "f64" }
  end
  if (count or 1) == 1 and chance(0.6) then
    draw_axes.xpos(case.plan, reach)
  end
  return reach
end

---@param case ropelab.RopeCase
---@param kind? ropelab.CaseKind
local function draw_angles(case, kind)
  local plan = case.plan
  local source = chance(kind == "axes" and 0.25 or 0.55)
    and pick { "freqs", "cos_sin", "cos", "per_token" }
  source = kind and source == "per_token" and "cos" or source
  if source == "per_token" then
    return draw_plan.tables(case, source, case.seq)
  elseif kind ~= "axes" and chance(0.25) then
    draw_plan.sections(plan)
  end
  if not source then
    draw_plan.frequencies(plan)
  end
  local rows = kind == "plain" and case.seq
    or kind == "axes" and draw_on_axes(case, source ~= false)
    or draw_positions(case, source ~= false, plan.sections and 3)
  if source then
    draw_plan.tables(case, source, rows + integer(0, 2))
  end
end

---@param case ropelab.RopeCase
local function draw_operands(case)
  local layout = case.plan.layout
  ---@return ropelab.Arrangement
  local function operand_memory()
    return chance(0.12) and { order = draw_memory.shuffled(layout:gsub("[hd]", "")) .. "dh" }
      or draw_memory.arrangement(layout)
  end
  case.output = pick { "new", "out", "out", "inplace", "inplace" }
  case.x, case.y = {}, {}
  -- Q, K and these heads of V are then views of one buffer, which x[1] arranges.
  case.v_heads = #case.heads == 2 and maybe(0.3, { 0, 1, 4 }) or nil
  for i = 1, #case.heads do
    local like_first = i == 2 and chance(0.6)
    case.x[i] = like_first and case.x[1] or operand_memory()
    case.y[i] = like_first and case.y[1] or operand_memory()
  end
  if case.output ~= "inplace" and not case.v_heads and chance(0.1) then
    local dim = integer(1, #layout)
    case.x[1].broadcast = layout:sub(dim, dim)
  end
end

---`vector_bytes` is a wish: the alignment may allow less.
---@return table
local function draw_configs()
  local gpu = {
    vector_bytes = maybe(0.8, { 2, 4, 8, 16, 16, 16 }),
    heads_per_thread = maybe(0.7, { 1, 2, 2, 4, 4, 8, 16, 32 }),
    block_size = maybe(0.5, { 32, 64, 96, 256, 512 }),
    overlap = maybe(0.2, { true }),
  }
  local cpu = { threads = integer(1, 3) }
  gpu.stage_bytes = maybe(0.3, { 1, 300, 1024, 4096, 8192, 32768 })
  if chance(0.3) then
    gpu.bulk = false
  end
  return { cuda = gpu, cpu = cpu }
end

---@param seed integer
---@param large_elements number one case in fifty rotates about this many
---@param kind? ropelab.CaseKind
---@return ropelab.RopeCase
local function draw(seed, large_elements, kind)
  random.start(seed)
  local is_large = chance(LARGE_SHARE)
  local is_long = not is_large and chance(LONG_SHARE)
  ---@type any
  local case = { seed = seed, dtype = pick { "f32", "f16", "bf16" }, call = {} }
  case.backward_first = chance(0.5)
  case.plan = {
    layout = pick { "bshd", "sbhd", "bhsd", "thd", "thd" },
    pairing = pick { "half", "interleaved" },
    amplitude = maybe(0.3, { 0.5, 1.138629, 2 }),
  }
  draw_plan.slice(case.plan, is_large, is_long)
  draw_sizes(case, is_large and large_elements or nil)
  if is_long then
    lengthen(case)
  end
  draw_angles(case, kind)
  if kind == "plain" then
    case.output, case.x, case.y = "out", {}, {}
  else
    draw_operands(case)
  end
  case.configs = chance(is_large and 0.2 or 0.75) and draw_configs() or nil
  return case
end

return draw
