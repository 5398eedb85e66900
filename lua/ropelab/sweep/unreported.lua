-- Failures that the script has not printed, so that an exit status of 1 never comes unexplained.
local Row = require "ropelab.results.row"
local errors = require "ropelab.base.errors"
local params = require "ropelab.base.params"
local settings = require "ropelab.base.settings"

local unreported = {}

---@type { first: ropelab.Row, shown?: boolean }[]
local failures = {}

---@type table<ropelab.Row[], table> the same, by their sweep's rows
local by_rows = {}

---@param rows ropelab.Row[] a sweep's
---@return boolean # whether one has failed
function unreported.note(rows)
  for _, row in ipairs(rows) do
    if Row.has_failed(row) then
      -- A restart comes with a warning that names its cause.
      local warned = settings.restarted and (row.status == "crashed" or row.status == "timeout")
      failures[#failures + 1] = { first = row, shown = warned }
      by_rows[rows] = failures[#failures]
      return true
    end
  end
  return false
end

---@param sweeps ropelab.Results[] which the user now sees
function unreported.shown(sweeps)
  for _, sweep in ipairs(sweeps) do
    if by_rows[sweep.rows] then
      by_rows[sweep.rows].shown = true
    end
  end
end

---Names the first on standard error.
function unreported.report()
  for _, failure in ipairs(failures) do
    if not failure.shown then
      local row = failure.first
      local place = (row.impl and row.impl .. " at " or "") .. params.label(row.params)
      local template = 'ropelab: the first failure in "%s" is %s: %s: %s'
      errors.tell(template, row.sweep, place, row.status, row.reason or "no reason")
      return
    end
  end
end

return unreported
