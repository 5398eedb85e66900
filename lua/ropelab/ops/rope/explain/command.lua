-- The command `ropelab explain`.
local angles = require "ropelab.ops.rope.dump.angles"
local attempt = require "ropelab.base.attempt"
local create = require "ropelab.tensor.create"
local dump = require "ropelab.ops.rope.dump"
local fault = require "ropelab.ops.rope.explain.fault"
local flags = require "ropelab.ops.rope.dump.flags"
local frames = require "ropelab.ops.rope.explain.frames"
local handle = require "ropelab.tensor.handle"
local json = require "ropelab.base.json"
local load_activations = require "ropelab.ops.rope.dump.activations"
local merge = require("ropelab.base.tables").merge
local model = require "ropelab.ops.rope.model"
local plans = require "ropelab.ops.rope.plan"
local printable = require "ropelab.base.printable"
local scaling = require "ropelab.ops.rope.scaling"
local settings = require "ropelab.base.settings"
local status = require "ropelab.base.status"
local validate = require "ropelab.base.validate"

local WHERE = "explain"
local LAYOUTS = validate.set { "bshd", "bhsd", "sbhd", "thd" }
local PAIRINGS = validate.set { "half", "interleaved", "section_half" }
local WIDE_HEAD = 256
-- The code for these is a kernel's, and for the other causes Lua.
local OF_KERNELS = validate.set { "formula", "truncation", "unwritten" }
local OF_TABLES = validate.set { "base", "scaling", "frequencies", "amplitude" }

---@param options table
---@return table # without those that are false
local function without_removed(options)
  local kept = {}
  for key, value in pairs(options) do
    kept[key] = value or nil
  end
  return kept
end

---@param given table the command line
---@param x ropelab.Tensor
---@param y ropelab.Tensor
---@param notes string[] gets how the options were read
---@return ropelab.Dump # but for X, Y and the call
local function read_plan(given, x, y, notes)
  local options, complex = flags.read(flags.PLAN, given)
  local tables = {}
  for name in pairs(angles.OPTIONS) do
    tables[name], options[name] = options[name] or nil, nil
  end
  local read = given.model and model.read(WHERE, given.model, options, "--layer-type")
  local slice, width = {}, x.shape[#x.shape]
  if
    read
    and not options.head_dim
    and width == read.rope.rotary_dim
    and width < read.rope.head_dim
  then
    slice = { head_dim = width, rotary_dim = width, rotary_offset = 0 }
    notes[#notes + 1] = "X and Y are read as only the channels that rotate."
  end
  local head_dim = slice.head_dim
    or read and read.rope.head_dim
    or options.head_dim
    or math.min(x.shape[#x.shape] or 0, y.shape[#y.shape] or 0)
  validate.integer(WHERE, "head_dim", head_dim, 2)
  local implied
  tables, implied = angles.unpack(WHERE, tables, complex, head_dim)
  local halved = read and angles.halve(tables, read.rope)
  notes[#notes + 1] = halved and "The tables are in half order, which this model's code reorders."
    or nil
  ---@param changes table
  ---@return ropelab.Rope
  local function with(changes)
    local own = without_removed(merge({ head_dim = head_dim }, options, changes))
    return read and read.with(merge(slice, changes))
      or plans.make(WHERE, merge(implied, scaling.lift(WHERE, own)))
  end
  return {
    head_dim = head_dim,
    layout = options.layout or nil,
    tables = halved or tables,
    rope = with {},
    with = with,
    by_length = not options.seq_len,
  }
end

---@param given table the command line
---@param facts ropelab.Dump
---@return ropelab.Settled
local function settle(given, facts)
  local settled = dump.settle(WHERE, facts)
  settled.y = given.y_order and frames.restore(settled.rope, settled.y, given.y_order) or settled.y
  return settled
end

---Tables win over a model's frequencies, so a fault in making them would pass unseen.
---@param given table the command line
---@param facts ropelab.Dump with tables, for which Y is right
---@return string? # what the model's own plan finds
local function against_the_model(given, facts)
  local own = settle(given, merge(facts, { tables = {} }))
  local options = merge(own.options, { arithmetic = "auto" })
  options.atol, options.rtol = nil, nil
  local found = own.rope:explain(own.x, own.y, options)
  local is_placed = options.positions or options.offset -- or else its positions were only fitted
  return OF_TABLES[found.cause]
      and (not is_placed and found.finding:match "^(.-%.) " or found.finding)
    or nil
end

---@param ids ropelab.Tensor|number[]
---@param offset number
---@return ropelab.Tensor
local function shifted(ids, offset)
  ids = handle.is_tensor(ids) and ids or create.tensor(ids, { dtype = "f64" })
  local moved = ids:to { dtype = "f64" } + offset
  return moved:ne(moved:floor()):sum() == 0 and moved:to { dtype = "i64" } or moved
end

---@param given table the command line
---@return { settled: ropelab.Settled, explanation: ropelab.Explanation }
local function explain(given)
  local x, y, notes = load_activations(WHERE, given.files)
  local options = without_removed((flags.read(flags.CALL, given)))
  options.backward = given.backward
  local ids = options.positions
  if type(ids) == "table" and (ids.dtype == "bf16" or ids.dtype == "f16") then
    options.positions = ids:to { dtype = "f32" }
  end
  if ids and type(options.offset) == "number" then
    options.positions, options.offset = shifted(options.positions, options.offset), nil
  end
  validate.choice(WHERE, "--y-layout", given.y_layout or "bshd", LAYOUTS)
  validate.choice(WHERE, "--y-order", given.y_order or "half", PAIRINGS)
  local facts = merge(read_plan(given, x, y, notes), { x = x, y = y, options = options })
  facts.y_layout, facts.packed = given.y_layout, options.cu_seqlens ~= nil
  local settled = settle(given, facts)
  table.move(notes, 1, #notes, #settled.notes + 1, settled.notes)
  local explanation = settled.rope:explain(settled.x, settled.y, settled.options)
  local width, guessed = settled.rope.head_dim, not (given.head_dim or given.model)
  if guessed and not explanation.ok and #x.shape < 4 and (#x.shape < 3 or width >= WIDE_HEAD) then
    local note = "If the last dimension, %d, holds several heads, give --head-dim or --model."
    table.insert(settled.notes, note:format(width))
  end
  local has_both = given.model and next(facts.tables)
  local finding = has_both
    and explanation.finding:find "^The output is right"
    and against_the_model(given, facts)
  if finding then
    table.insert(explanation.warnings, "the tables are not the model's. " .. finding)
    explanation.advice, explanation.code, explanation.changes =
      "Look at how the tables were made.", nil, {}
  end
  return { settled = settled, explanation = explanation }
end

---@param explanation ropelab.Explanation
---@param given table the command line
---@return string? # the flags that make ropelab agree with Y
local function flags_of(explanation, given)
  ---@type { option: string, value: any }[]
  local changes = explanation.changes
  if changes[1] and changes[1].option == "arithmetic" then
    return "--arithmetic auto" -- a fixed bound would stay in a script, and hide later faults
  elseif explanation.cause == "offset" and given.positions and not explanation.causes[2] then
    changes =
      { { option = "offset", value = (tonumber(given.offset or "") or 0) + explanation.value } }
  end
  return flags.advice(changes, explanation.measured)
end

---@param explanation ropelab.Explanation
---@param words? string flags
local function advise_for_shell(explanation, words)
  local advice, code = explanation.advice or "", explanation.code
  if words == "--arithmetic auto" then
    advice = advice:gsub("error%..*", "error, and no fault beneath it, by adding:")
    code = ("%s   # this output needs --arithmetic %s"):format(words, explanation.arithmetic)
  elseif words then
    local count
    advice, count = advice:gsub("give[%a. ]*:$", "add:")
    advice = count > 0 and advice or advice .. " To accept it, add:"
    code = words .. (explanation.changes[1] and "   # in Lua: " .. code or "")
  elseif not OF_KERNELS[explanation.cause] then
    advice, code = fault.without_code(advice), nil
  end
  explanation.advice = advice:gsub("measured%.positions", "%0, with --format json")
  explanation.code = code
end

---@param settled ropelab.Settled
---@param explanation ropelab.Explanation
---@param given table the command line
---@return string
local function render(settled, explanation, given)
  local words = flags_of(explanation, given)
  if settings.format == "json" then
    local more = { plan = tostring(settled.rope), notes = settled.notes, flags = words }
    return json.encode(merge(flags.plain(explanation), more))
  elseif explanation.advice then
    advise_for_shell(explanation, words)
  end
  local lines = { tostring(settled.rope), unpack(settled.notes) }
  return printable.lines(table.concat(lines, "\n") .. "\n" .. tostring(explanation))
end

---@param args string[]
---@return integer
local function run(args)
  local given = flags.parse(args)
  if given.help then
    print(flags.HELP)
    return status.OK
  elseif settings.format and settings.format ~= "json" and settings.format ~= "table" then
    status.stop(status.USAGE, "--format does not apply to explain, unless it is json or table")
  end
  -- Status 1 says that Y is wrong, so whatever prevents a verdict has another.
  local ok, result = attempt(explain, given)
  if not ok then
    status.stop(status.USAGE, "%s", (tostring(result):gsub("^rope:explain:", "explain:")))
  end
  print(render(result.settled, result.explanation, given))
  return result.explanation.ok and status.OK or status.FAILED
end

---@type ropelab.Command
return {
  name = "explain",
  usage = "X Y [OPTIONS]",
  summary = "is Y the RoPE of X, and if not, why",
  own_help = true,
  takes_format = true,
  run = run,
}
