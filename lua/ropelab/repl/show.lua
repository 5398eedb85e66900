-- Values as the REPL prints them: plain tables by their contents, all else by `tostring`.
local WIDTH, MOST_DEPTH, MOST_ITEMS = 80, 3, 50

---@param a any
---@param b any
---@return boolean
local function key_order(a, b)
  if type(a) == "number" and type(b) == "number" then
    return a < b
  end
  return type(a) .. tostring(a) < type(b) .. tostring(b)
end

---@param value table
---@return any[] keys those of the list part first
---@return integer length of the list part
local function ordered_keys(value)
  local keys, others = {}, {}
  for index in ipairs(value) do
    keys[index] = index
  end
  local length = #keys
  for key in pairs(value) do
    if keys[key] == nil then
      others[#others + 1] = key
    end
  end
  table.sort(others, key_order)
  for index, key in ipairs(others) do
    keys[length + index] = key
  end
  return keys, length
end

---@param value any
---@param depth integer how many tables enclose it
---@return string
local function render(value, depth)
  local class = getmetatable(value)
  if type(value) == "string" and depth > 0 then
    return (("%q"):format(value):gsub("\\\n", "\\n"))
  elseif type(value) ~= "table" or type(class) == "table" and rawget(class, "__tostring") then
    return tostring(value)
  elseif next(value) == nil then
    return "{}"
  elseif depth == MOST_DEPTH then
    return "{...}"
  end

  local items, keys, length = {}, ordered_keys(value)
  for index = 1, math.min(#keys, MOST_ITEMS) do
    local key = keys[index]
    local label = index <= length and ""
      or type(key) == "string" and key:find "^[%a_][%w_]*$" and key .. " = "
      or ("[%s] = "):format(render(key, MOST_DEPTH))
    items[index] = label .. render(value[key], depth + 1)
  end
  if #keys > MOST_ITEMS then
    items[#items + 1] = ("... %d more"):format(#keys - MOST_ITEMS)
  end
  local line = "{ " .. table.concat(items, ", ") .. " }"
  if #line + 2 * depth <= WIDTH and not line:find "\n" then
    return line
  end
  return "{\n  " .. table.concat(items, ",\n"):gsub("\n", "\n  ") .. "\n}"
end

---@param value any
---@return string
return function(value)
  return render(value, 0)
end
