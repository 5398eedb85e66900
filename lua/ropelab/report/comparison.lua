-- The changes between two runs, in each format that can show them.
local changes = require "ropelab.report.changes"
local number = require "ropelab.base.number"
local records = require "ropelab.report.records"
local tables = require "ropelab.report.tables"
local text = require "ropelab.report.text"

local FIELDS =
  { "impl", "change", "old_status", "new_status", "old_us", "new_us", "ratio", "reason" }

local HEADINGS = {
  broken = "Regressions: no longer ok",
  slower = "Regressions: slower",
  unresolved = "Unresolved: the time moved, but the noise could explain it",
  faster = "Faster",
  fixed = "Now ok",
  failing = "Not ok in either file",
  incomparable = "Not comparable",
  removed = "Only in the old file",
  added = "Only in the new file",
}

---@alias ropelab.Changes table<string, ropelab.RowChange[]>

---@param status? string
---@param time_us? number
---@return string?
local function state(status, time_us)
  return time_us and number.significant(time_us) .. " us" or status and status:upper()
end

---@param found ropelab.RowChange
---@return string
local function sentence(found)
  local old, new = state(found.old_status, found.old_us), state(found.new_status, found.new_us)
  return (found.ratio and ("%+.1f%% "):format(100 * (found.ratio - 1)) or "")
    .. (found.margin and ("[noise %sx] "):format(number.significant(found.margin)) or "")
    .. ("(%s) "):format(old and new and old .. " to " .. new or old or new)
    .. found.sweep
    .. (found.impl and ": " .. found.impl or "")
    .. (next(found.params) and " at " .. tables.point_name(found.params) or "")
    .. (found.reason and ": " .. found.reason or "")
end

---@param add_heading fun(out: string[], heading: string)
---@param add_item fun(out: string[], item: string)
---@return fun(by_kind: ropelab.Changes, threshold: number): string
local function prose(add_heading, add_item)
  return function(by_kind, threshold)
    local out, tally = {}, {}
    for _, kind in ipairs(changes.KINDS) do
      local list = by_kind[kind]
      tally[#tally + 1] = #list > 0 and ("%d %s"):format(#list, kind) or nil
      if #list > 0 and HEADINGS[kind] then
        add_heading(out, HEADINGS[kind])
        for _, found in ipairs(list) do
          add_item(out, sentence(found))
        end
        out[#out + 1] = ""
      end
    end
    local summary = "Rows: %s. A time has changed if it moved by more than %g%% and the noise."
    text.wrap(out, summary:format(table.concat(tally, ", "), 100 * threshold), text.default_width())
    return table.concat(out, "\n")
  end
end

---@param write fun(rows: table[], fields: string[]): string
---@return fun(by_kind: ropelab.Changes): string
local function data(write)
  return function(by_kind)
    local all = {}
    for _, kind in ipairs(changes.KINDS) do
      table.move(by_kind[kind], 1, #by_kind[kind], #all + 1, all)
    end
    return write(all, FIELDS)
  end
end

---@type table<string, fun(by_kind: ropelab.Changes, threshold: number): string>
return {
  table = prose(table.insert, function(out, item)
    local first = #out + 1
    text.wrap(out, item, text.default_width() - 2)
    for i = first, #out do
      out[i] = "  " .. out[i]
    end
  end),
  markdown = prose(function(out, heading)
    out[#out + 1] = "### " .. heading .. "\n"
  end, function(out, item)
    out[#out + 1] = "- " .. text.markdown(item)
  end),
  csv = data(records.csv),
  json = data(records.json),
}
