-- Prints the peers' sweep as one Markdown table, with a note for each time that is missing.

---@param cells string[]
local function print_line(cells)
  print("| " .. table.concat(cells, " | ") .. " |")
end

---@param row? ropelab.Row
---@return string
local function show_time(row)
  local status = row and row.status or "skipped"
  return row and status == "ok" and ("%.2f"):format(row.median_us) or status:gsub("skipped", "")
end

---@param rows table<string, ropelab.Row> of one shape
---@param ours string[]
---@param peers string[]
---@return string[]
local function cells_of(rows, ours, peers)
  local own, best, cells = rows[ours[1]] or {}, nil, {}
  for i, name in ipairs(ours) do
    cells[i] = show_time(rows[name])
  end
  cells[#cells + 1] = own.copy_ratio and ("%.2f"):format(own.copy_ratio * own.median_us) or ""
  for _, name in ipairs(peers) do
    local row = rows[name]
    cells[#cells + 1] = show_time(row)
    if row and row.status == "ok" and (not best or row.median_us < best.median_us) then
      best = row
    end
  end
  cells[#cells + 1] = best and best.impl or ""
  for _, name in ipairs(ours) do
    local row = rows[name] or {}
    local is_timed = best and row.status == "ok"
    cells[#cells + 1] = is_timed and ("%.3f"):format(row.median_us / assert(best).median_us) or ""
  end
  return cells
end

---@param results ropelab.Results
local function print_notes(results)
  local notes, names = {}, {}
  for _, row in ipairs(results.rows) do
    if row.status ~= "ok" then
      local note = ("%s, %s: %s"):format(row.impl or "all", row.status, row.reason:match "[^\n]*")
      notes[#notes + 1], names[note] = not names[note] and note or nil, names[note] or {}
      table.insert(names[note], row.params.row)
    end
  end
  for _, note in ipairs(notes) do
    local where = #names[note] == #results.points and "every row" or table.concat(names[note], ", ")
    print(("- %s (%s)"):format(note, where))
  end
end

---@param results ropelab.Results
---@param ours string[] ropelab's own kernel, then any variants of it
---@param peers string[]
---@return boolean # whether ropelab's own kernel never failed
return function(results, ours, peers)
  local by_shape, is_sound, is_ours = {}, true, {}
  for _, name in ipairs(ours) do
    is_ours[name] = true
  end
  for _, row in ipairs(results.rows) do
    local name = row.impl or ours[1] -- the point itself failed
    by_shape[row.params.row] = by_shape[row.params.row] or {}
    by_shape[row.params.row][name] = row
    local has_failed = row.status ~= "ok" and row.status ~= "skipped"
    is_sound = is_sound and not (has_failed and is_ours[name])
  end
  local versions = require("ropelab").python "adapters.py:versions"()
  local title = "Median microseconds a call: %s. %s, %s.\n"
  print(title:format(results.name, results.header.device_name, versions))
  local titles = { "ropelab", unpack(ours, 2) }
  print_line {
    "Shape",
    table.concat(titles, " | "),
    "copy",
    table.concat(peers, " | "),
    "Best peer",
    table.concat(titles, " / best | ") .. " / best",
  }
  print_line { "---", ("---:"):rep(#ours + 1 + #peers, " | "), "---", ("---:"):rep(#ours, " | ") }
  for _, point in ipairs(results.points) do
    print_line { point.shape, unpack(cells_of(by_shape[point.row] or {}, ours, peers)) }
  end
  print()
  print_notes(results)
  return is_sound
end
