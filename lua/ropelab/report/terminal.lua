-- Results as aligned text. Column groups that do not fit side by side are stacked.
local notes = require "ropelab.report.notes"
local tables = require "ropelab.report.tables"
local text = require "ropelab.report.text"

local length, padding = text.length, text.padding

local COLUMN_GAP, GROUP_GAP = " ", " | "

---A block is a list of lines of one width.
---@alias ropelab.Block string[]

---@param blocks ropelab.Block[]
---@param gap string
---@return ropelab.Block
local function side_by_side(blocks, gap)
  local lines = {}
  for i = 1, #blocks[1] do
    local parts = {}
    for j, block in ipairs(blocks) do
      parts[j] = block[i]
    end
    lines[i] = table.concat(parts, gap)
  end
  return lines
end

---@param lines string[]
---@return ropelab.Block # the same list
local function align_right(lines)
  local width = text.widest(lines)
  for i, line in ipairs(lines) do
    lines[i] = padding(line, width) .. line
  end
  return lines
end

---@param title string
---@param columns ropelab.Column[]
---@return ropelab.Block # the title, the columns' titles, then the cells
local function group_block(title, columns)
  local blocks = {}
  for i, column in ipairs(columns) do
    blocks[i] = align_right(table.move(column.cells, 1, #column.cells, 2, { column.title }))
  end
  local lines = side_by_side(blocks, COLUMN_GAP)
  table.insert(lines, 1, title .. padding(title, length(lines[1])))
  return align_right(lines)
end

---Deals the groups into bands that fit, each of which repeats the labels.
---@param shown ropelab.Table
---@param width integer
---@return ropelab.Block[][]
local function bands_of(shown, width)
  local labels = #shown.labels > 0 and group_block("", shown.labels) or nil
  local bands, used = {}, math.huge
  for _, group in ipairs(shown.groups) do
    local block = group_block(group.title, group.columns)
    local needed = #GROUP_GAP + length(block[1])
    if used + needed > width then
      bands[#bands + 1] = { labels }
      used = labels and length(labels[1]) or -#GROUP_GAP
    end
    table.insert(bands[#bands], block)
    used = used + needed
  end
  return bands
end

---@param out string[]
---@param band ropelab.Block[]
---@param has_titles boolean
local function add_band(out, band, has_titles)
  for i, line in ipairs(side_by_side(band, GROUP_GAP)) do
    if i > 1 or has_titles then
      out[#out + 1] = line:match "^.*[^ ]" or ""
    end
    if i == 2 then
      out[#out + 1] = ("-"):rep(length(line))
    end
  end
  out[#out + 1] = ""
end

---@param results ropelab.Results
---@param width? integer default: `COLUMNS`, else 80
---@param said? ropelab.Said
---@return string
local function render(results, width, said)
  width, said = width or text.default_width(), said or {}
  local out = {}
  for _, paragraph in ipairs(notes.winners(results, said)) do
    text.wrap(out, paragraph, width)
  end
  out[#out + 1] = out[1] and ""
  for _, shown in ipairs(tables.build(results)) do
    text.wrap(out, tables.heading(shown), width)
    out[#out + 1] = ""
    for _, band in ipairs(bands_of(shown, width)) do
      add_band(out, band, not shown.by_row)
    end
  end
  for _, note in ipairs(notes.list(results, said)) do
    text.wrap(out, note, width)
  end
  return table.concat(out, "\n")
end

return render
