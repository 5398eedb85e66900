-- Results as GitHub-flavoured Markdown.
local notes = require "ropelab.report.notes"
local tables = require "ropelab.report.tables"
local text = require "ropelab.report.text"

---Appends a table and a blank line.
---@param out string[]
---@param columns ropelab.Column[]
local function add_table(out, columns)
  for line = 0, #columns[1].cells do
    local cells = {}
    for i, column in ipairs(columns) do
      cells[i] = text.markdown(line == 0 and column.title or column.cells[line])
    end
    out[#out + 1] = "| " .. table.concat(cells, " | ") .. " |"
    out[#out + 1] = line == 0 and "|" .. (" ---: |"):rep(#columns) or nil
  end
  out[#out + 1] = ""
end

---Markdown has no column groups, so each title names its implementation.
---@param shown ropelab.Table
---@return ropelab.Column[]
local function flatten(shown)
  local columns = table.move(shown.labels, 1, #shown.labels, 1, {})
  for _, group in ipairs(shown.groups) do
    for _, column in ipairs(group.columns) do
      local title = (shown.by_row and "" or group.title .. " ") .. column.title
      columns[#columns + 1] = { title = title, cells = column.cells }
    end
  end
  return columns
end

---@param results ropelab.Results
---@param _ any
---@param said ropelab.Said
---@return string # ends in a blank line, so that more may follow
local function render(results, _, said)
  local out = {}
  for i, paragraph in ipairs(notes.winners(results, said)) do
    out[i] = "- " .. text.markdown(paragraph)
  end
  out[#out + 1] = out[1] and ""
  for _, shown in ipairs(tables.build(results)) do
    out[#out + 1] = "### " .. text.markdown(shown.title) .. "\n"
    if #shown.fixed > 0 then
      out[#out + 1] = "With " .. text.markdown(table.concat(shown.fixed, ", ")) .. ".\n"
    end
    if #shown.groups > 0 then
      add_table(out, flatten(shown))
    end
  end
  for _, note in ipairs(notes.list(results, said)) do
    out[#out + 1] = "- " .. text.markdown(note)
  end
  return table.concat(out, "\n") .. "\n"
end

return render
