-- What a reader must know beside the tables: how to read them, what failed and what is in doubt.
local params = require "ropelab.sweep.params"
local validate = require "ropelab.validate"

---@param results ropelab.Results
---@return string? # nil if nothing was timed
local function legend(results)
  local modes, has_copy, has_rival = {}, false, false
  for _, row in ipairs(results.rows) do
    if row.status == "ok" then
      modes[row.mode] = true
      has_copy = has_copy or row.copy_ratio ~= nil
      has_rival = has_rival or row.impl ~= results.baseline
    end
  end
  if next(modes) then
    return ("us: median, %s mode."):format(table.concat(validate.sorted_keys(modes), " or "))
      .. (has_copy and " copy: share of the speed of a same-size copy." or "")
      .. (has_rival and (" speedup: over %s."):format(results.baseline) or "")
      .. " error: largest absolute error."
  end
end

---@param row ropelab.Row
---@return string
local function failure(row)
  local words = { row.status:upper(), row.impl }
  for i, name in ipairs(validate.sorted_keys(row.params)) do
    words[#words + 1] = (i == 1 and "at " or "") .. name .. "=" .. params.show(row.params[name])
  end
  return ("%s: %s"):format(table.concat(words, " "), row.reason)
end

---@param results ropelab.Results
---@return string[] # paragraphs
local function notes(results)
  local paragraphs, counts = { (legend(results)) }, {}
  for _, row in ipairs(results.rows) do
    for _, warning in ipairs(row.warnings) do
      counts[warning] = (counts[warning] or 0) + 1
    end
  end
  for _, warning in ipairs(validate.sorted_keys(counts)) do
    table.insert(
      paragraphs,
      ("%s (%d of %d rows)."):format(warning, counts[warning], #results.rows)
    )
  end
  for _, row in ipairs(results.rows) do
    paragraphs[#paragraphs + 1] = row.status ~= "ok" and failure(row) or nil
  end
  return paragraphs
end

return notes
