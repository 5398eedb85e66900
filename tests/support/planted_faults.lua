-- Plants each kind of fault in a drawn call of RoPE, and grades the explanation.
local Trial = require "support.rope_trial"
local eager = require "support.eager_rope"
local merge = require("ropelab.base.tables").merge
local rl = require "ropelab"

local planted = {}

local BOUNDS = { exact = "exact", f32 = "f32_angles", fast_math = "fast_math" }
local pick, log_uniform, count_between = Trial.pick, Trial.log_uniform, Trial.count_between
local draw_scaling, TRAINED = Trial.draw_scaling, Trial.TRAINED

local function other_than(own, list)
  local value = pick(list)
  return value ~= own and value or other_than(own, list)
end

local function other_pairing(plan)
  return plan.pairing == "half" and "interleaved" or "half"
end

-- Each plants a fault, and gives the causes that name it and the value to find.
local KINDS = {}

function KINDS.pairing(t)
  t:use { pairing = other_pairing(t.plan) }
  return "pairing"
end

function KINDS.direction(t)
  t.kernel.backward = true
  return "direction"
end

function KINDS.offset(t)
  local shift = count_between(1, 5000)
  t.kernel.positions = t.kernel.positions + shift
  return "offset", t.call.offset and t.call.offset + shift or shift
end

function KINDS.base(t)
  t:use { base = other_than(t.plan.base, { 1e4, 5e4, 1e5, 5e5, 1e6, 1e7, 75000, 160000 }) }
  return "base", t.kernel.plan.base
end

function KINDS.amplitude(t)
  t:use { amplitude = log_uniform(1.02, 2) ^ pick { 1, -1 } }
  return "amplitude", t.kernel.plan.amplitude
end

function KINDS.rotary_dim(t)
  local head = t.plan.head_dim
  t:use { rotary_dim = other_than(t.plan.rotary_dim, { head, head / 2, head / 4 }) }
  return "rotary_dim", t.kernel.plan.rotary_dim
end

function KINDS.scaling_dropped(t)
  t:scale { "linear", "llama3", "yarn", "longrope" }
  t:use { scaling = false }
  return "scaling"
end

function KINDS.scaling_extra(t)
  t:use { scaling = draw_scaling(pick { "linear", "llama3", "yarn" }, t.plan) }
  return "scaling"
end

function KINDS.scaling_factor(t)
  local scaling = t:scale { "linear", "llama3", "yarn" }
  local factor = other_than(scaling.factor, { 2, 2.5, 4, 8, 16, 32, 40 })
  t:use { scaling = merge(scaling, { factor = factor }) }
  return "scaling"
end

function KINDS.yarn_truncate(t)
  t:use { scaling = merge(t:scale { "yarn" }, { truncate = false }) }
  return "scaling"
end

function KINDS.longrope_set(t)
  local trained, is_long = t:scale({ "longrope" })[TRAINED], math.random() < 0.5
  t:agree { seq_len = is_long and 2 * trained or trained }
  t:use { seq_len = is_long and trained or 2 * trained }
  return "scaling"
end

function KINDS.proportional(t)
  local share, head = pick { 0.25, 0.5 }, t.plan.head_dim
  local partial = { rotary_dim = head * share, scaling = false }
  local whole = { rotary_dim = head, scaling = { type = "proportional" } }
  whole.scaling.partial_rotary_factor = share
  local is_partial = math.random() < 0.5
  t:agree(is_partial and { rotary_dim = partial.rotary_dim } or whole)
  t:use(is_partial and whole or partial)
  return "scaling"
end

function KINDS.frequencies(t)
  local count, ratio = t.plan.rotary_dim / 2, log_uniform(1.05, 2) ^ pick { 1, -1 }
  local first = math.random(2, count / 2)
  local last = math.random(first, count - 2)
  function t.kernel.bend(frequencies)
    for pair = first, last do
      frequencies[pair] = frequencies[pair] * ratio
    end
  end
  return "frequencies"
end

function KINDS.ids_ignored(t)
  local stride, start = math.random(2, 5), math.random(0, 300)
  t:give_ids(function(row, token)
    return start * row + token * stride + math.random(0, stride - 1)
  end)
  t:count_from(0)
  return "positions"
end

function KINDS.left_padding(t)
  t.batch = 3
  local pads = { 0, math.random(t.seq) - 1, math.random(t.seq) - 1 }
  t:give_ids(function(row, token)
    return token < pads[row] and 1 or token - pads[row]
  end)
  t:count_from(0)
  return "positions"
end

function KINDS.packing(t)
  local cut = math.random(math.max(t.seq - 1, 1))
  t.batch = 1
  t:give_ids(function(_, token)
    return token < cut and token or token - cut
  end)
  if math.random() < 0.5 then
    t.layout, t.call = "thd", { cu_seqlens = { 0, cut, t.seq } }
  end
  t:count_from(0)
  return "positions"
end

function KINDS.one_offset(t)
  local offsets = { math.random(0, 999), math.random(1000, 1999), math.random(2000, 4000) }
  t.batch = 3
  t:give_ids(function(row, token)
    return offsets[row] + token
  end)
  t.call = { offset = offsets }
  t:count_from(pick(offsets))
  return "positions"
end

function KINDS.late_row(t)
  local late, start = count_between(1, 500), t.call.offset
  t.batch = 2
  t.kernel.positions = t:positions(function(row, token)
    return start + token + (row == 1 and late or 0)
  end)
  return "positions"
end

function KINDS.section_order(t)
  t:text_and_image()
  t:use { section_order = other_than(t.plan.section_order, { "blocks", "interleaved" }) }
  return "sections"
end

for name, scene in pairs { text = Trial.text_and_image, image = Trial.image } do
  for mistake, plant in pairs { axes_swapped = Trial.swap_axes, one_axis = Trial.read_one_axis } do
    KINDS[name .. "_" .. mistake] = function(t)
      scene(t)
      plant(t)
      return "sections"
    end
  end
end

function KINDS.image_other(t)
  t:image()
  return KINDS[pick { "base", "pairing", "direction", "amplitude" }](t)
end

function KINDS.channel_order(t)
  t.kernel.stored = other_pairing(t.plan)
  return "channel_order"
end

function KINDS.table_order(t)
  t.kernel.tabled = other_pairing(t.plan)
  return "table_order"
end

function KINDS.twice(t)
  function t.spoil(_, y)
    return eager.rotate(y, t.kernel, t.arithmetic)
  end
  return "twice"
end

function KINDS.prefix_twice(t)
  function t.spoil(_, y)
    local count = math.ceil(y.shape[2] / 2)
    y:narrow(2, 1, count):copy(eager.rotate(y, t.kernel, t.arithmetic):narrow(2, 1, count))
    return y
  end
  return "twice"
end

function KINDS.pairing_with_old_tables(t)
  t.kernel.tabled = t.plan.pairing
  t:use { pairing = other_pairing(t.plan) }
  return { "pairing", "table_order" }
end

function KINDS.formula(t)
  t.kernel[pick { "unsigned", "swapped" }] = true
  return "formula"
end

function KINDS.one_head(t)
  local right = merge(t.kernel)
  local cause = KINDS[pick { "offset", "pairing", "direction", "base" }](t)
  function t.spoil(x, y)
    local head, mixed = math.random(x.shape[3]), eager.rotate(x, right, t.arithmetic)
    mixed:narrow(3, head, 1):copy(y:narrow(3, head, 1))
    t.says = ("Only head %d "):format(head)
    return mixed
  end
  return cause
end

function KINDS.runs_of_input(t)
  function t.spoil(x, y)
    local runs = { x:numel() / 8, 8 }
    local draws = rl.rand({ runs[1], 1 }, { device = x.device, seed = math.random(2 ^ 30) })
    return rl.where(draws:lt(0.2), x:reshape(runs), y:reshape(runs)):reshape(x.shape)
  end
  return "unwritten"
end

function KINDS.zeroed_tail(t)
  function t.spoil(_, y)
    local count = count_between(8, y:numel() / 4)
    y:view({ -1 }):narrow(1, y:numel() - count + 1, count):fill(0)
    return y
  end
  return "unwritten"
end

function KINDS.two_faults(t)
  local first = pick { "base", "scaling_dropped", "scaling_factor", "pairing", "channel_order" }
  local second = pick { "offset", "direction", "late_row", "zeroed_tail", "packing", "amplitude" }
  t.note = first .. " and " .. second
  return { (KINDS[first](t)), (KINDS[second](t)) }
end

planted.KINDS = require("ropelab.base.validate").sorted_keys(KINDS)

-- A right output: its plan, x, y, and the options of its call.
function planted.right(setup, seed)
  local t = Trial.draw(setup, seed)
  local scene = pick { "plain", "scaled", "scaled", "text_and_image", "image" }
  if scene == "scaled" then
    t:scale { "linear", "llama3", "yarn", "longrope" }
  elseif scene ~= "plain" then
    t[scene](t)
  end
  local rope, x, y = t:run()
  return rope, x, y, t.call
end

local RIGHT = { correct = true, f32_angles = true, fast_math = true, low_precision_math = true }
-- These show what was measured, and blame nothing.
local NAMELESS = { unknown = true, frequencies = true, positions = true }

local function grade(t, found, causes, value)
  local missing, strange = {}, false
  for _, cause in ipairs(causes) do
    missing[cause] = true
  end
  for _, cause in ipairs(found.causes) do
    strange = strange or not (missing[cause] or NAMELESS[cause])
    missing[cause] = nil
  end
  local admits = found.cause == "identity" or found.finding:find "cannot tell that from"
  if (admits or t.kernel.positions:abs():max() == 0) and (strange or next(missing)) then
    return "ambiguous"
  elseif RIGHT[found.cause] or strange then
    return "misnamed"
  elseif next(missing) or t.says and not found.finding:find(t.says) then
    return "unnamed"
  end
  local is_off = value and math.abs(found.value - value) > 0.02 * value
  return not is_off and "named" or found.finding:find "only roughly" and "ambiguous" or "misnamed"
end

-- Gives "named", "unnamed" or "misnamed"; "ambiguous", where the explanation says that other causes
-- fit as well; or "hidden", where the fault is within its arithmetic's bound and was not found.
function planted.try(kind, setup, seed)
  local t = Trial.draw(setup, seed)
  local causes, value = KINDS[kind](t)
  local rope, x, y = t:run()
  local found = rope:explain(x, y, t.call)
  local bound = merge(t.call, { arithmetic = BOUNDS[t.arithmetic] or "dtype" })
  local is_hidden = RIGHT[found.cause] and rope:check(x, y, bound).ok
  local story = ("%s %s, seed %d, %s, %s\n%s\n"):format(
    kind,
    t.note or "",
    seed,
    t.arithmetic,
    x.dtype,
    rope
  )
  return is_hidden and "hidden" or grade(
    t,
    found,
    type(causes) == "table" and causes or { causes },
    value
  ),
    story .. tostring(found),
    { t = t, rope = rope, x = x, y = y, found = found }
end

return planted
