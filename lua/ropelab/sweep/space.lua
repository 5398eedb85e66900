-- The parameters of a sweep and their values: what the script wrote, amended by `--set`.
local entries = require "ropelab.sweep.entries"
local errors = require "ropelab.base.errors"
local params = require "ropelab.base.params"
local settings = require "ropelab.base.settings"
local tables = require "ropelab.base.tables"
local validate = require "ropelab.base.validate"

local space = {}

space.OPTIONS = { "defaults", "vary", "grid", "points", "where" }

---@class ropelab.SpaceOptions
---@field defaults? ropelab.Params the value of each parameter that nothing else sets
---@field vary? table axes that change one at a time: a map of lists, or `{ name, values }` pairs
---@field grid? table axes taken in every combination, in either form
---@field points? ropelab.Params[] explicit combinations
---@field where? fun(point: ropelab.Params): any keeps the points for which it is true

---@class ropelab.Space
---@field defaults ropelab.Params
---@field case_defaults? ropelab.Params
---@field vary ropelab.Entry[]
---@field grid ropelab.Entry[]
---@field points ropelab.Params[]
---@field where? function

---@param label string
---@param value any
---@return any[]
local function filled_list(label, value)
  if not validate.is_list(value) then
    validate.fail("sweep", label, "a list", value)
  elseif #value == 0 then
    errors.raise("sweep: %s is empty; it needs at least one item", label)
  end
  return value
end

---@param label string
---@param source any
---@return ropelab.Entry[]
local function read_axes(label, source)
  local axes = source == nil and {} or entries(label, source, "values")
  for _, axis in ipairs(axes) do
    local name = label .. "." .. axis.name
    for i, value in ipairs(filled_list(name, axis.value)) do
      params.check_value(("%s[%d]"):format(name, i), value)
    end
  end
  return axes
end

---Every parameter's name.
---@param self ropelab.Space
---@return table<string, string> # for each, the last of defaults, points, grid and vary to set it
local function names_of(self)
  local names = {}
  ---@param name string
  ---@param part string
  local function claim(name, part)
    if names[name] and names[name] ~= part and names[name] ~= "defaults" then
      errors.raise('sweep: "%s" is in both %s and %s; keep one', name, names[name], part)
    end
    names[name] = part
  end
  for name in pairs(self.defaults) do
    claim(name, "defaults")
  end
  for _, point in ipairs(self.points) do
    for name in pairs(point) do
      claim(name, "points")
    end
  end
  for _, part in ipairs { "grid", "vary" } do
    for _, axis in ipairs(self[part]) do
      claim(axis.name, part)
    end
  end
  return names
end

---@param self ropelab.Space
---@param override ropelab.Override
local function apply(self, override)
  local name, values = override.name, override.values
  local axis = tables.named(self.vary, name) or tables.named(self.grid, name)
  if axis then
    axis.value = values
  else
    table.insert(self.grid, { name = name, value = values })
  end
  if #values == 1 then
    self.defaults[name] = values[1] -- so that it also holds while the other axes vary
  end
end

---@param options ropelab.SpaceOptions
---@param traits? ropelab.Traits what is known of the case
---@return ropelab.Space
function space.read(options, traits)
  traits = traits or {}
  local self = { defaults = {}, points = { {} } }
  self.case_defaults = traits.defaults and tables.merge(traits.defaults)
  if options.defaults ~= nil then
    self.defaults = tables.merge(params.check("defaults", options.defaults))
  end
  self.vary, self.grid = read_axes("vary", options.vary), read_axes("grid", options.grid)
  if options.points ~= nil then
    for i, point in ipairs(filled_list("points", options.points)) do
      self.points[i] = params.check(("points[%d]"):format(i), point)
    end
  end
  if options.where ~= nil then
    self.where = validate.type("sweep", "where", options.where, "function")
  end

  local names = names_of(self)
  local known = traits.parameters or names
  for _, name in ipairs(validate.sorted_keys(names)) do
    if not known[name] then
      errors.raise('sweep: the case has no parameter "%s"; %s', name, validate.suggest(name, known))
    end
  end
  for _, override in ipairs(settings.overrides) do
    if not known[override.name] then
      local advice = validate.suggest(override.name, known)
      errors.raise('--set: the sweep has no parameter "%s"; %s', override.name, advice)
    end
    apply(self, override)
  end
  return self
end

return space
