-- Draws a valid RoPE call from a seed, as plain data. It makes no tensor and needs no device.
--
-- A `memory` is an arrangement as in rope_cases.MEMORY, and may name a `broadcast` axis. A tensor
-- to be made is { axes, sizes, dtype, memory }, with its `values` or their range `low` to `high`.
local bit = require "bit"

local MODULUS, MULTIPLIER = 2 ^ 31 - 1, 48271
local LARGE_SHARE = 0.02
local MAX_TABLE_OFFSET = 20

local state

local function uniform()
  state = state * MULTIPLIER % MODULUS
  return state / MODULUS
end

-- The generator is linear, so neighbouring seeds need mixing.
local function start(seed)
  state = seed % (MODULUS - 1) + 1
  for _ = 1, 4 do
    uniform()
    state = bit.bxor(state, bit.rshift(state, 13)) % (MODULUS - 1) + 1
  end
end

local function integer(low, high)
  return low + math.floor(uniform() * (high - low + 1))
end

local function chance(probability)
  return uniform() < probability
end

local function pick(values)
  return values[integer(1, #values)]
end

local function maybe(probability, values)
  return chance(probability) and pick(values) or nil
end

local function list(count, low, high, scale)
  local values = {}
  for i = 1, count do
    values[i] = integer(low, high) * (scale or 1)
  end
  return values
end

local function shuffled(letters)
  local order = ""
  for letter in letters:gmatch "." do
    local place = integer(0, #order)
    order = order:sub(1, place) .. letter .. order:sub(place + 1)
  end
  return order
end

-- Most arrangements keep wide accesses possible, since those have the most code.
local function draw_memory(axes)
  if chance(0.5) then
    return {}
  elseif chance(0.5) then
    local order = shuffled(axes:sub(1, -2)) .. axes:sub(-1)
    return { order = order, pad = maybe(0.5, { 8, 16, 4 }), start = maybe(0.3, { 8, 4 }) }
  end
  return {
    order = chance(0.5) and shuffled(axes) or nil,
    pad = maybe(0.4, { 1, 2, 3, 4 }),
    start = maybe(0.4, { 1, 2, 3, 4 }),
    step = maybe(0.2, { 2, 3 }),
  }
end

local function draw_tensor(axes, sizes, dtype, low, high)
  local memory = draw_memory(axes)
  memory.broadcast = maybe(0.05, { axes:sub(1, 1), axes:sub(-1) })
  return { axes = axes, sizes = sizes, dtype = dtype, memory = memory, low = low, high = high }
end

-- A Lua list, or a tensor that holds it.
local function draw_integers(values, is_vast)
  if chance(0.2) then
    return values
  end
  local dtype = is_vast and "i64" or pick { "i32", "i64" }
  local sizes = { n = #values }
  return { axes = "n", sizes = sizes, dtype = dtype, memory = draw_memory "n", values = values }
end

local function draw_slice(plan, is_large)
  local unit = is_large and 8 or pick { 1, 2, 4, 8, 8, 8 }
  plan.rotary_dim = 2 * unit * integer(1, 8)
  local passing = chance(0.5) and integer(1, 5) or 0
  plan.head_dim = plan.rotary_dim + unit * passing
  plan.rotary_offset = unit * integer(0, passing)
end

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

local function draw_scaling(plan)
  local name = pick { "linear", "dynamic", "llama3", "yarn", "longrope", "proportional" }
  local scaling = { type = name, factor = pick { 1, 2.5, 8, 40 } }
  if name == "dynamic" then
    scaling.max_position_embeddings, plan.seq_len = 2048, maybe(0.8, { 100, 5000 })
  elseif name == "llama3" then
    scaling.low_freq_factor, scaling.high_freq_factor = 1, pick { 4, 32 }
    scaling.original_max_position_embeddings = 8192
  elseif name == "yarn" then
    scaling.original_max_position_embeddings, scaling.truncate = 4096, chance(0.5)
    scaling.attention_factor = maybe(0.3, { 1, 0.8 })
  elseif name == "longrope" then
    scaling.short_factor = list(plan.rotary_dim / 2, 8, 16, 1 / 8)
    scaling.long_factor = list(plan.rotary_dim / 2, 1, 60)
    scaling.original_max_position_embeddings, plan.seq_len = 4096, maybe(0.8, { 100, 5000 })
  elseif name == "proportional" then
    scaling.partial_rotary_factor = pick { 0.25, 0.5, 1 }
    plan.head_dim, plan.rotary_offset = plan.rotary_dim, 0
  end
  plan.scaling = scaling
end

local function draw_frequencies(plan)
  plan.angles = maybe(0.3, { "f32" })
  if chance(0.2) then
    plan.inv_freq = list(plan.rotary_dim / 2, -100, 4000, 1 / 997)
    return
  end
  plan.base = maybe(0.6, { 100, 500000, 1e6 })
  if chance(0.5) then
    draw_scaling(plan)
  end
end

local function draw_tables(case, source, rows)
  local plan, dtype = case.plan, pick { "f32", case.dtype }
  local sizes = { b = pick { 1, case.batch, case.batch }, s = rows, h = 1, i = 1 }
  sizes.d = plan.rotary_dim
  if source == "freqs" then
    local reach = pick { 4, 60000 }
    plan.freqs = draw_tensor(pick { "sd", "shid" }, sizes, dtype, -reach, reach)
  elseif source == "cos_sin" then
    plan.cos_sin = draw_tensor("sd", sizes, dtype, -1, 1)
  else
    local axes = source == "per_token" and pick { "bsd", "bshd" } or "sd"
    sizes.d = sizes.d / integer(1, 2)
    plan.cos = draw_tensor(axes, sizes, dtype, -1, 1)
    plan.sin = draw_tensor(axes, sizes, dtype, -1, 1)
  end
end

local function draw_sections(plan)
  local pair_count = plan.rotary_dim / 2
  local h = integer(0, math.ceil(pair_count / 2))
  local w = integer(0, math.floor(pair_count / 2))
  plan.sections = { pair_count - h - w, h, w }
  plan.section_order = pick { "blocks", "interleaved" }
end

-- Some sequences are empty, and now and then the last rows are in none.
local function draw_boundaries(tokens, ranks)
  local unit = ranks > 1 and 2 or 1
  local units = math.floor(tokens / unit)
  units = chance(0.3) and integer(0, units) or units
  local boundaries = list(pick { 0, 1, 2, 3, 6, 15, 16, 70 }, 0, units, unit * ranks)
  table.insert(boundaries, 0)
  table.insert(boundaries, units * unit * ranks)
  table.sort(boundaries)
  return boundaries
end

-- Gives the rows that a table needs for these positions.
local function draw_positions(case, has_table)
  local call, packed = case.call, case.plan.layout == "thd"
  local high = has_table and MAX_TABLE_OFFSET or pick { 20, 2 ^ 17, 2 ^ 24, 2 ^ 30, 2 ^ 33, 2 ^ 45 }
  local low = not has_table and chance(0.2) and -high or 0
  if chance(case.plan.sections and 0.8 or 0.3) then
    local axes = packed and "s" or pick { "bs", "bs", "s" }
    axes = case.plan.sections and chance(0.9) and "a" .. axes or case.plan.sections and "s" or axes
    local sizes = { a = 3, b = pick { 1, case.batch, case.batch }, s = case.seq }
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

local function draw_operands(case)
  local layout = case.plan.layout
  local function operand_memory()
    return chance(0.12) and { order = shuffled(layout:gsub("[hd]", "")) .. "dh" }
      or draw_memory(layout)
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

-- `vector_bytes` is a wish: the alignment may allow less.
local function draw_configs()
  local gpu = {
    vector_bytes = maybe(0.8, { 2, 4, 8, 16, 16, 16 }),
    heads_per_thread = maybe(0.7, { 1, 2, 2, 4, 4, 8, 16, 32 }),
    block_size = maybe(0.5, { 32, 64, 96, 256, 512 }),
    overlap = maybe(0.2, { true }),
  }
  return { cuda = gpu, cpu = { threads = integer(1, 3) } }
end

-- One case in fifty rotates about `large_elements`, enough for the launch of a large problem.
return function(seed, large_elements)
  start(seed)
  local is_large = chance(LARGE_SHARE)
  local case = { seed = seed, dtype = pick { "f32", "f16", "bf16" }, call = {} }
  case.backward_first = chance(0.5)
  case.plan = {
    layout = pick { "bshd", "sbhd", "bhsd", "thd", "thd" },
    pairing = pick { "half", "interleaved" },
    amplitude = maybe(0.3, { 0.5, 1.138629, 2 }),
  }
  draw_slice(case.plan, is_large)
  draw_sizes(case, is_large and large_elements)
  local source = chance(0.55) and pick { "freqs", "cos_sin", "cos", "per_token" }
  if source ~= "per_token" and chance(0.25) then
    draw_sections(case.plan)
  end
  if source == "per_token" then
    draw_tables(case, source, case.seq)
  elseif source then
    draw_tables(case, source, draw_positions(case, true) + integer(0, 2))
  else
    draw_frequencies(case.plan)
    draw_positions(case, false)
  end
  draw_operands(case)
  case.configs = chance(is_large and 0.2 or 0.75) and draw_configs() or nil
  return case
end
