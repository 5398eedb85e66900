-- The one description of a RoPE call, as plain data. Conformance draws these, and a sweep's point
-- stands for one.
local literal = require "ropelab.operator.literal"
local validate = require "ropelab.base.validate"

---@class ropelab.TensorRecipe
---@field axes string a letter for each dimension
---@field sizes table<string, integer> by letter
---@field dtype string
---@field memory? ropelab.Arrangement
---@field values? integer[] its contents; or else they are drawn from `low` to `high`
---@field low? number
---@field high? number

---@class ropelab.RopeCase
---@field seed integer of the contents
---@field dtype string
---@field batch integer
---@field seq integer
---@field heads integer[] of Q, and of K if there is one
---@field plan any the options of rl.rope, with recipes for tensors; or a plan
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

---A case with its defaults filled in. What only building it can check is left unchecked.
---@param where string
---@param given any
---@return ropelab.RopeCase
function cases.read(where, given)
  validate.options(where .. ": case", validate.type(where, "case", given, "table"), KEYS)
  local case = literal.copy(given)
  for key, default in pairs(DEFAULTS) do
    if case[key] == nil then
      case[key] = literal.copy(default)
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

---The case without what goes without saying.
---@param case ropelab.RopeCase
---@return table
function cases.brief(case)
  local brief = literal.copy(case)
  for _, side in ipairs { brief.x, brief.y } do
    while #side > 0 and next(side[#side]) == nil do
      side[#side] = nil
    end
  end
  brief.backward_first = brief.backward_first or nil
  for key, default in pairs(DEFAULTS) do
    if literal.source(brief[key]) == literal.source(default) then
      brief[key] = nil
    end
  end
  return brief
end

return cases
