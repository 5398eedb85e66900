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

---Sorts items into lists by a key, keeping their order.
---@generic T
---@param list T[]
---@param key_of fun(item: T): any
---@return table<any, T[]>
function tables.group(list, key_of)
  local groups = {}
  for _, item in ipairs(list) do
    local key = key_of(item)
    groups[key] = groups[key] or {}
    table.insert(groups[key], item)
  end
  return groups
end

return tables
