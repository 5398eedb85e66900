local errors = require "ropelab.base.errors"
local validate = require "ropelab.base.validate"

---@class ropelab.Entry
---@field name string
---@field value any

---Puts named things in order: `{ name, value }` pairs as listed, then the map's keys by name.
---@param label string the option that holds them
---@param source any
---@param field string what a pair's second item is called
---@return ropelab.Entry[]
local function entries(label, source, field)
  validate.type("sweep", label, source, "table")
  local ordered, seen = {}, {}
  ---@param name any
  ---@param value any
  local function add(name, value)
    if seen[name] then
      errors.raise('sweep: %s names "%s" twice', label, name)
    end
    seen[name] = true
    ordered[#ordered + 1] = { name = name, value = value }
  end

  for i, pair in ipairs(source) do
    local name = type(pair) == "table" and (pair[1] or pair.name)
    if type(name) ~= "string" then
      validate.fail("sweep", ("%s[%d]"):format(label, i), ("{ name, %s }"):format(field), pair)
    end
    if #validate.sorted_keys(pair) > 2 then
      errors.raise("sweep: %s[%d] has more than the two items { name, %s }", label, i, field)
    end
    add(name, pair[2] or pair[field])
  end
  local listed = #ordered
  for key in pairs(source) do
    if type(key) ~= "string" and not (type(key) == "number" and ordered[key] and key <= listed) then
      validate.fail("sweep", "each key of " .. label, "a name", key)
    end
  end
  for _, name in ipairs(validate.sorted_keys(source)) do
    if source[name] ~= nil then
      add(name, source[name])
    end
  end
  return ordered
end

return entries
