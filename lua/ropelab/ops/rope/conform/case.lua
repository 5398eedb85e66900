-- A conformance case: one RoPE call as plain data, which prints as Lua and reads back.
local json = require "ropelab.base.json"
local validate = require "ropelab.base.validate"

---@class ropelab.TensorRecipe
---@field axes string a letter for each dimension
---@field sizes table<string, integer> by letter
---@field dtype string
---@field memory? ropelab.Arrangement
---@field values? integer[] its contents; or else they are drawn from `low` to `high`
---@field low? number
---@field high? number

---@class ropelab.ConformCase
---@field seed integer of the contents
---@field dtype string
---@field batch integer
---@field seq integer
---@field heads integer[] of Q, and of K if there is one
---@field plan table the options of rl.rope, with recipes for tensors
---@field call table where the tokens are, with recipes for tensors
---@field output "new"|"out"|"inplace"
---@field x ropelab.Arrangement[] of the inputs; dense where absent
---@field y ropelab.Arrangement[] of the outputs
---@field v_heads? integer Q, K and this many heads of V are views of one buffer
---@field backward_first? boolean
---@field configs? { cpu: table, cuda: table } launch parameters for "fused"

local cases = {}

local DEFAULTS = { seed = 1, dtype = "f32", batch = 1, output = "out", call = {}, x = {}, y = {} }
local KEYS =
  validate.set(DEFAULTS, { "seq", "heads", "plan", "v_heads", "backward_first", "configs" })
local OUTPUTS = validate.set { "new", "out", "inplace" }
local MAX_DEPTH = 8

---@generic T
---@param value T
---@return T # a copy that shares no plain table with it, or within itself
function cases.copy(value)
  if type(value) ~= "table" or getmetatable(value) then
    return value
  end
  local copy = {}
  for key, inner in pairs(value) do
    copy[key] = cases.copy(inner)
  end
  return copy
end

---A case with its defaults filled in. What only building it can check is left unchecked.
---@param where string
---@param given any
---@return ropelab.ConformCase
function cases.read(where, given)
  validate.options(where .. ": case", validate.type(where, "case", given, "table"), KEYS)
  local case = cases.copy(given)
  for key, default in pairs(DEFAULTS) do
    if case[key] == nil then
      case[key] = cases.copy(default)
    end
    validate.type(where, "case." .. key, case[key], type(default))
  end
  validate.type(where, "case.plan", case.plan, "table")
  validate.choice(where, "case.output", case.output, OUTPUTS)
  validate.integer(where, "case.seed", case.seed, 0)
  validate.integer(where, "case.batch", case.batch, 1, case.plan.layout == "thd" and 1 or nil)
  validate.integer(where, "case.seq", case.seq, 1)
  if not validate.is_list(case.heads) or #case.heads == 0 or #case.heads > 2 then
    validate.fail(where, "case.heads", "a list of one or two counts", case.heads)
  end
  for i, heads in ipairs(case.heads) do
    validate.integer(where, ("case.heads[%d]"):format(i), heads, i == 1 and 1 or 0)
  end
  return case
end

---@param value any
---@param depth? integer
---@return string? # Lua that makes it; nil if it is not plain data
function cases.source(value, depth)
  depth = depth or 0
  if type(value) == "string" then
    return (("%q"):format(value):gsub("\n", "n"))
  elseif type(value) == "boolean" or type(value) == "number" and value * 0 == 0 then
    return json.encode(value)
  elseif type(value) ~= "table" or getmetatable(value) or depth > MAX_DEPTH then
    return nil
  end
  local parts, is_list = {}, validate.is_list(value)
  for key, inner in (is_list and ipairs or pairs)(value) do
    local name, text = cases.source(key, depth + 1), cases.source(inner, depth + 1)
    if not name or not text then
      return nil
    end
    name = name:match '^"([%a_][%w_]*)"$' or ("[%s]"):format(name)
    parts[#parts + 1] = is_list and text or name .. " = " .. text
  end
  if not is_list then
    table.sort(parts)
  end
  return #parts == 0 and "{}" or "{ " .. table.concat(parts, ", ") .. " }"
end

---One line of Lua that runs this case alone.
---@param name string
---@param case ropelab.ConformCase
---@param options { device: string, config: any }
---@return string
function cases.reproduction(name, case, options)
  local brief = cases.copy(case)
  for _, side in ipairs { brief.x, brief.y } do
    while #side > 0 and next(side[#side]) == nil do
      side[#side] = nil
    end
  end
  brief.backward_first = brief.backward_first or nil
  for key, default in pairs(DEFAULTS) do
    if cases.source(brief[key]) == cases.source(default) then
      brief[key] = nil
    end
  end
  local config = options.config ~= nil
    and ", config = " .. (cases.source(options.config) or "config")
  return ("rl.conform(%s, { device = %q%s, case = %s })"):format(
    cases.source(name),
    options.device,
    config or "",
    cases.source(brief)
  )
end

return cases
