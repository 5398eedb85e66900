-- The rows that have no time, in words. A reason is given once, after all the rows that share it.
local Row = require "ropelab.results.row"
local tables = require "ropelab.report.tables"

local MOST_NAMED = 3

---@param rows ropelab.Row[]
---@param key_of fun(row: ropelab.Row): string
---@return ropelab.Row[][] # in order of appearance
local function group(rows, key_of)
  local groups, by_key = {}, {}
  for _, row in ipairs(rows) do
    local key = key_of(row)
    if not by_key[key] then
      by_key[key] = {}
      groups[#groups + 1] = by_key[key]
    end
    table.insert(by_key[key], row)
  end
  return groups
end

---@param rows ropelab.Row[] of one implementation
---@return string # empty, or with a space in front
local function subject(rows)
  local impl, places = rows[1].impl and " " .. rows[1].impl or "", {}
  for i = 1, math.min(#rows, MOST_NAMED) do
    places[i] = tables.point_name(rows[i].params)
  end
  if #rows <= MOST_NAMED then
    return impl .. (places[1] ~= "" and " at " .. table.concat(places, " and at ") or "")
  end
  local example = Row.has_failed(rows[1]) and ", the first " .. places[1] or ""
  return ("%s at %d points%s"):format(impl, #rows, example)
end

---@param rows ropelab.Row[] with one status and reason
---@return string
local function describe(rows)
  local by_impl, subjects = group(rows, function(row)
    return row.impl or ""
  end), {}
  for i = 1, math.min(#by_impl, MOST_NAMED) do
    subjects[i] = subject(by_impl[i])
  end
  if #by_impl > MOST_NAMED then
    subjects[#subjects + 1] = (" and %d more"):format(#by_impl - MOST_NAMED)
  end
  local reason = rows[1].reason and ": " .. rows[1].reason or ""
  return rows[1].status:upper() .. table.concat(subjects, ";") .. reason
end

---@param rows ropelab.Row[]
---@return string[] failed paragraphs
---@return string[] skipped
local function failures(rows)
  local untimed, failed, skipped = {}, {}, {}
  for _, row in ipairs(rows) do
    untimed[#untimed + 1] = row.status ~= "ok" and row or nil
  end
  local kinds = group(untimed, function(row)
    return row.status .. " " .. (row.reason or "")
  end)
  for _, alike in ipairs(kinds) do
    table.insert(Row.has_failed(alike[1]) and failed or skipped, describe(alike))
  end
  return failed, skipped
end

return failures
