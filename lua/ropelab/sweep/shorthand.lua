local job = require "ropelab.sweep.job"
local tables = require "ropelab.base.tables"
local validate = require "ropelab.base.validate"

---Gives a case one more parameter, each value of which stands for several of its own.
---@param inner ropelab.Case
---@param name string
---@param meanings table<string, ropelab.Params>
---@return ropelab.Case
return function(inner, name, meanings)
  ---@type ropelab.Case
  local function case(point)
    local own = tables.merge(meanings[point[name]], point)
    own[name] = nil
    return inner(own)
  end
  local traits = job.traits[inner]
  job.traits[case] =
    { parameters = validate.set(traits.parameters, { name }), impls = traits.impls }
  return case
end
