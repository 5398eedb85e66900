-- Helpers for plain Lua tables.
local tables = {}

---A new table with the fields of all the parts. Later parts win.
---@param ... table
---@return table
function tables.merge(...)
  local merged = {}
  for _, part in ipairs { ... } do
    for name, value in pairs(part) do
      merged[name] = value
    end
  end
  return merged
end

---The first item of a list that has this `name`.
---@generic T: { name: string }
---@param list T[]
---@param name? string
---@return T?
function tables.named(list, name)
  for _, item in ipairs(list) do
    if item.name == name then
      return item
    end
  end
end

return tables
