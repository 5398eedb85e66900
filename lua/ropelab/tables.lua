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

return tables
