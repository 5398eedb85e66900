-- Chooses what a chart draws when it has no room for everything.
local thin = {}

---@generic T
---@param list T[]
---@param most integer
---@return T[] # evenly spaced items, with the first and the last
function thin.spaced(list, most)
  local kept = {}
  for i = 1, math.min(most, #list) do
    local at = #list <= most and i or 1 + math.floor((i - 1) * (#list - 1) / (most - 1) + 0.5)
    kept[i] = list[at]
  end
  return kept
end

---@generic T
---@param list T[]
---@param most integer
---@return T[]
function thin.leading(list, most)
  return table.move(list, 1, most, 1, {})
end

---Keeps some items, in order. Those with a failure may take half the places, so that it is seen.
---@generic T
---@param list T[]
---@param most integer
---@param choose fun(list: T[], most: integer): T[]
---@param failing table<T, true>
---@return T[]
function thin.keep(list, most, choose, failing)
  local bad, good, chosen, kept = {}, {}, {}, {}
  for _, item in ipairs(list) do
    table.insert(failing[item] and bad or good, item)
  end
  bad = choose(bad, math.max(most / 2, most - #good))
  for _, items in ipairs { bad, choose(good, most - #bad) } do
    for _, item in ipairs(items) do
      chosen[item] = true
    end
  end
  for _, item in ipairs(list) do
    kept[#kept + 1] = chosen[item] and item or nil
  end
  return kept
end

return thin
