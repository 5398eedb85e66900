-- The fixed long cases: every option at lengths past a kernel's first tile, block or wave, with
-- more than one sequence. Their heads are narrow, to keep them cheap.
local axes_options = require "ropelab.ops.rope.conform.long_axes"
local merge = require("ropelab.base.tables").merge

---What many kernels take only one of.
---@class ropelab.RopeForm
---@field layout string
---@field dtype string
---@field pairing string
---@field head_dim integer

---A case that can be built in any form of its layout.
---@class ropelab.LongCase
---@field form ropelab.RopeForm the one that it prefers
---@field build fun(form: ropelab.RopeForm): table

---@alias ropelab.LongOption fun(case: table, rows: integer) adds itself to a plain case

local DTYPES = { "f32", "bf16", "f16" }
local LAYOUTS = { "bshd", "sbhd", "bhsd", "thd" }
local PAIRINGS = { "half", "interleaved" }
local NARROW, BATCH = 8, 2
-- Just past a power of two, and even, as context parallelism needs.
local LONG, LONGER, LONGEST = 262, 1030, 4102
local MAX_OFFSET, RANKS, MANY_SEQUENCES = 300, 2, 260

---@param values integer[]
---@param dtype string
---@return ropelab.TensorRecipe
local function integers(values, dtype)
  return { axes = "n", sizes = { n = #values }, dtype = dtype, values = values }
end

---@param dtype string
---@param is_shared? boolean by the sequences of the batch
---@param order? string of M-RoPE's sections
---@return ropelab.LongOption
local function ids(dtype, is_shared, order)
  return function(case, rows)
    local plan = case.plan
    local axes = (order and "a" or "") .. ((is_shared or plan.layout == "thd") and "s" or "bs")
    local sizes = { a = 3, b = case.batch, s = case.seq }
    case.call.positions = { axes = axes, sizes = sizes, dtype = dtype, low = 0, high = rows }
    if order then
      local count = (plan.rotary_dim or plan.head_dim) / 2
      local side = math.max(1, math.floor(count / 4))
      plan.sections, plan.section_order = { count - 2 * side, side, side }, order
    end
  end
end

---Sequences that have their own starts: a batch's, or in layout thd packed ones.
---@param with { offsets: boolean?, cp: boolean?, many: boolean? }
---@return ropelab.LongOption
local function sequences(with)
  return function(case)
    local count, unit = case.batch, with.cp and 2 * RANKS or 1
    if case.plan.layout == "thd" then
      -- Many short ones, some empty, or one; then two long ones.
      local total, values = case.seq * (with.cp and RANKS or 1) / unit, { 0 }
      for i = 1, with.many and MANY_SEQUENCES or 1 do
        values[i + 1] = math.min(values[i] + (i % 3 == 0 and 0 or unit), total * unit)
      end
      local rest = total - values[#values] / unit
      table.insert(values, values[#values] + math.floor(rest / 3) * unit)
      table.insert(values, total * unit)
      case.call.cu_seqlens, count = integers(values, "i32"), #values - 1
    end
    local offsets = {}
    for i = 1, count do
      offsets[i] = i * 101 % MAX_OFFSET
    end
    case.call.offset = with.offsets and integers(offsets, "i64") or nil
    case.call.cp = with.cp and { size = RANKS, rank = with.offsets and 0 or 1 } or nil
  end
end

---@param names string[] of the plan's tables
---@param share number of the rotated channels that have a column
---@param axes? string
---@return ropelab.LongOption
local function tables(names, share, axes)
  return function(case, rows)
    local plan = case.plan
    if axes then -- a row for each token stands in for positions
      case.call, plan.sections, plan.section_order, rows = {}, nil, nil, case.seq
    end
    local sizes = { b = case.batch, s = rows, d = (plan.rotary_dim or plan.head_dim) * share }
    for _, name in ipairs(names) do
      plan[name] = { axes = axes or "sd", sizes = sizes, dtype = "f32", low = -1, high = 1 }
    end
  end
end

---@param changes table
---@return ropelab.LongOption
local function set(changes)
  return function(case)
    for key, value in pairs(changes) do
      case[key] = (key == "plan" or key == "call") and merge(case[key], value) or value
    end
  end
end

---@param is_trailing boolean
---@return ropelab.LongOption
local function partial(is_trailing)
  return function(case)
    local plan = case.plan
    plan.rotary_dim = plan.head_dim > NARROW and 2 * math.floor(plan.head_dim / 4) or NARROW - 2
    plan.rotary_offset = is_trailing and plan.head_dim - plan.rotary_dim or 0
  end
end

-- A case takes from these lists in this order, since a table must fit the slice.
local OPERANDS = {
  partial(false),
  partial(true),
  set { output = "inplace" },
  set { output = "new" },
  set { heads = { 2, 1 } },
  function(case)
    case.heads = case.seq <= BATCH * LONG and case.plan.head_dim <= 2 * NARROW and { 9, 3 } or { 3 }
  end,
  set { heads = { 2, 1 }, v_heads = 1, output = "inplace" },
  set { x = { { pad = 8 } }, y = { { pad = 16 } } },
  set { x = { { step = 2, start = 1 } }, y = { { pad = 1 } } },
  function(case)
    local order = case.plan.layout:gsub("^(.)(.)", "%2%1")
    case.x = { { order = order } }
  end,
}
local POSITIONS = {
  set { call = { offset = MAX_OFFSET - 1 } },
  sequences { offsets = true },
  sequences { cp = true },
  sequences { cp = true, offsets = true },
  ids "i64",
  ids("i32", true),
  ids("i64", false, "blocks"),
  ids("i32", false, "interleaved"),
}
local PACKINGS = {
  sequences {},
  sequences { many = true },
  sequences { many = true, offsets = true },
  sequences { many = true, cp = true },
}
local ANGLES = {
  tables({ "freqs" }, 1),
  tables({ "cos_sin" }, 1),
  tables({ "cos", "sin" }, 1 / 2),
  tables({ "cos", "sin" }, 1),
  set { plan = { scaling = { type = "yarn", factor = 4, original_max_position_embeddings = 64 } } },
  set { plan = { angles = "f32", base = 500000 } },
}
local PER_TOKEN = tables({ "cos", "sin" }, 1 / 2, "bsd")

---@param list any[]
---@param turn integer
---@return any
local function cycle(list, turn)
  return list[turn % #list + 1]
end

---@param size { seq: integer, batch: integer?, heads: integer? }
---@param options ropelab.LongOption[]
---@return fun(form: ropelab.RopeForm): table
local function builder(size, options)
  return function(form)
    local is_wide, is_packed = form.head_dim > 2 * NARROW, form.layout == "thd"
    local batch, seq = size.batch or BATCH, math.min(size.seq, is_wide and LONGER or LONGEST)
    local case = {
      dtype = form.dtype,
      batch = is_packed and 1 or batch,
      seq = is_packed and batch * seq or seq,
      heads = { size.heads or (is_wide or seq > LONG) and 1 or 2 },
      plan = { layout = form.layout, pairing = form.pairing, head_dim = form.head_dim },
      call = {},
    }
    for _, option in ipairs(options) do
      option(case, RANKS * case.seq + MAX_OFFSET)
    end
    return case
  end
end

---@param with_axes boolean adds the options that a kernel takes with `axes = true`
---@return ropelab.LongCase[] # plain ones first, then each option alone, then in company
local function long(with_axes)
  local all = {}
  ---@param form table what it must have of a form; the rest take turns
  ---@param size table
  ---@param ... ropelab.LongOption
  local function add(form, size, ...)
    local turn = #all + math.floor(#all / 12)
    local dtype, pairing = cycle(DTYPES, turn), cycle(PAIRINGS, turn + math.floor(#all / 4))
    form = merge({ layout = "bshd", head_dim = NARROW, dtype = dtype, pairing = pairing }, form)
    all[#all + 1] = { form = form, build = builder(size, { ... }) }
  end
  local usual, thd = { seq = LONG }, { layout = "thd" }
  for _, layout in ipairs(LAYOUTS) do
    for _, dtype in ipairs(DTYPES) do
      for _, pairing in ipairs(PAIRINGS) do
        add({ layout = layout, dtype = dtype, pairing = pairing }, { seq = LONG, batch = 3 })
      end
    end
    add({ layout = layout }, { seq = LONG, heads = 9 })
    add({ layout = layout }, { seq = LONGEST })
    add({ layout = layout, head_dim = layout == "bshd" and 128 or 64 }, usual)
  end
  add({}, { seq = LONG, heads = 33 })
  local alone = { PER_TOKEN }
  for _, list in ipairs { OPERANDS, POSITIONS, ANGLES } do
    table.move(list, 1, #list, #alone + 1, alone)
  end
  for i, option in ipairs(alone) do
    for j, layout in ipairs(LAYOUTS) do
      add({ layout = layout }, { seq = (i + j) % #LAYOUTS == 0 and LONGER or LONG }, option)
    end
    add({ head_dim = 64 }, usual, option) -- a kernel may have another path for a model's head size
  end
  for _, trailing in ipairs { false, true } do
    for _, operand in ipairs(OPERANDS) do
      add({}, { seq = LONG, heads = trailing and 2 or 9 }, operand, partial(trailing))
    end
  end
  add({}, usual, set { x = { { step = 2 } }, output = "inplace" })
  for i, packing in ipairs(PACKINGS) do
    add(thd, { seq = LONGER }, packing)
    add(thd, usual, OPERANDS[2 * i], packing, ANGLES[i])
  end
  add(thd, { seq = LONGEST }, PACKINGS[3])
  add({ layout = "thd", head_dim = 64 }, usual, PACKINGS[1])
  for i, placing in ipairs(POSITIONS) do
    add({}, { seq = LONGEST, batch = 1 + i % 2 }, placing, ANGLES[i])
    add({}, { seq = 6, batch = MANY_SEQUENCES }, placing)
    for j, operand in ipairs(OPERANDS) do
      -- One turn in seven has none, and keeps the plain frequencies.
      local angles = ANGLES[(i + j) % (#ANGLES + 1)]
      add({ layout = cycle(LAYOUTS, i + j) }, usual, operand, placing, angles)
    end
  end
  for i, plan in ipairs(with_axes and axes_options.PLANS or {}) do
    for j, place in ipairs(axes_options.PLACES) do
      add({ layout = cycle(LAYOUTS, i + j) }, { seq = i == j and LONGEST or LONG }, plan, place)
      add({ layout = cycle(LAYOUTS, i + 2 * j) }, usual, cycle(OPERANDS, 3 * i + j), plan, place)
    end
    add({ head_dim = 72 }, usual, OPERANDS[5], plan, cycle(axes_options.PLACES, i))
  end
  return all
end

return long
