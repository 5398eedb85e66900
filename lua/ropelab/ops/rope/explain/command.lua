-- The command `ropelab explain`.
local angles = require "ropelab.ops.rope.dump.angles"
local attempt = require "ropelab.base.attempt"
local dump = require "ropelab.ops.rope.dump"
local files = require "ropelab.files"
local flags = require "ropelab.ops.rope.dump.flags"
local json = require "ropelab.base.json"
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
local WIDE_HEAD = 256

---@param path string
---@return ropelab.Tensor # a complex number is two channels
local function load_activations(path)
  local tensor, complex = files.load_one(WHERE, path)
  local shape = tensor.shape
  if complex and #shape > 1 then
    table.remove(shape)
    shape[#shape] = 2 * shape[#shape]
  end
  return tensor:reshape(shape)
end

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
---@return ropelab.Dump # but for X, Y and the call
local function read_plan(given, x, y)
  local options, complex = flags.read(flags.PLAN, given)
  local tables = {}
  for name in pairs(angles.OPTIONS) do
    tables[name], options[name] = options[name] or nil, nil
  end
  local read = given.model and model.read(WHERE, given.model, options, "--layer-type")
  local head_dim = read and read.rope.head_dim
    or options.head_dim
    or math.min(x.shape[#x.shape] or 0, y.shape[#y.shape] or 0)
  validate.integer(WHERE, "head_dim", head_dim, 2)
  local implied
  tables, implied = angles.unpack(WHERE, tables, complex, head_dim)
  ---@param changes table
  ---@return ropelab.Rope
  local function with(changes)
    local own = without_removed(merge({ head_dim = head_dim }, options, changes))
    return read and read.with(changes)
      or plans.make(WHERE, merge(implied, scaling.lift(WHERE, own)))
  end
  return {
    head_dim = head_dim,
    layout = options.layout or nil,
    tables = tables,
    rope = with {},
    with = with,
    by_length = not options.seq_len,
  }
end

---@param given table the command line
---@return { settled: ropelab.Settled, explanation: ropelab.Explanation }
local function explain(given)
  local x, y = load_activations(given.files[1]), load_activations(given.files[2])
  local options = without_removed((flags.read(flags.CALL, given)))
  options.backward = given.backward
  local ids = options.positions
  if type(ids) == "table" and (ids.dtype == "bf16" or ids.dtype == "f16") then
    options.positions = ids:to { dtype = "f32" }
  end
  validate.choice(WHERE, "--y-layout", given.y_layout or "bshd", LAYOUTS)
  local facts = { x = x, y = y, options = options, y_layout = given.y_layout }
  facts.packed = options.cu_seqlens ~= nil
  local settled = dump.settle(WHERE, merge(read_plan(given, x, y), facts))
  local explanation = settled.rope:explain(settled.x, settled.y, settled.options)
  local width, guessed = settled.rope.head_dim, not (given.head_dim or given.model)
  if guessed and not explanation.ok and #x.shape < 4 and (#x.shape < 3 or width >= WIDE_HEAD) then
    local note = "If the last dimension, %d, holds several heads, give --head-dim or --model."
    table.insert(settled.notes, note:format(width))
  end
  return { settled = settled, explanation = explanation }
end

---@param settled ropelab.Settled
---@param explanation ropelab.Explanation|{ changes: table? }
---@return string
local function render(settled, explanation)
  local advice = flags.advice(explanation.changes or {})
  if settings.format == "json" then
    local more = { plan = tostring(settled.rope), notes = settled.notes, flags = advice }
    return json.encode(merge(flags.plain(explanation), more))
  end
  local text = tostring(explanation)
  if advice then
    local before, code = text:match "^(.*\n)    ([^\n]*)$"
    text = before and ("%s    %s   # in Lua: %s"):format(before, advice, code) or text
  end
  local lines = { tostring(settled.rope), unpack(settled.notes) }
  return printable.lines(table.concat(lines, "\n") .. "\n" .. text)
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
  print(render(result.settled, result.explanation))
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
