-- Reads a `--set` that picks among a benchmark's points.
local settings = require "ropelab.base.settings"
local status = require "ropelab.base.status"
local validate = require "ropelab.base.validate"

---Takes `--set NAME` out of the overrides, where it would relabel the points.
---@param name string
---@param known table<string, any>
---@return table<string, any> # the values asked for, or all that are known
local function select_values(name, known)
  local wanted, others = known, {}
  for _, override in ipairs(settings.overrides) do
    if override.name == name then
      for _, value in ipairs(override.values) do
        status.require_usage(validate.choice, "--set", name, value, known)
      end
      wanted = validate.set(override.values)
    else
      others[#others + 1] = override
    end
  end
  settings.overrides = others
  return wanted
end

return select_values
