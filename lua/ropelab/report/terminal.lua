-- Results as aligned text. Column groups that do not fit side by side are stacked.
local notes = require "ropelab.report.notes"
local tables = require "ropelab.report.tables"

local DEFAULT_WIDTH = 80
local COLUMN_GAP, GROUP_GAP = " ", " | "

---A block is a list of lines of one width.
---@alias ropelab.Block string[]

---@param text string
---@return integer # its characters, counting UTF-8 sequences once
local function length(text)
  return #text - select(2, text:gsub("[\128-\191]", ""))
end

---@param text string
---@param width integer
---@return string
local function padding(text, width)
  return (" "):rep(width - length(text))
end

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
  local width = 0
  for _, line in ipairs(lines) do
    width = math.max(width, length(line))
  end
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

---Appends a paragraph, broken between words, with its later lines indented.
---@param out string[]
---@param text string
---@param width integer
local function add_paragraph(out, text, width)
  local line = nil
  for word in text:gmatch "%S+" do
    if line and length(line) + 1 + length(word) > width then
      out[#out + 1], line = line, " "
    end
    line = line and line .. " " .. word or word
  end
  out[#out + 1] = line
end

---@param out string[]
---@param band ropelab.Block[]
local function add_band(out, band)
  for i, line in ipairs(side_by_side(band, GROUP_GAP)) do
    out[#out + 1] = line:gsub(" +$", "")
    if i == 2 then
      out[#out + 1] = ("-"):rep(length(line))
    end
  end
  out[#out + 1] = ""
end

---@param results ropelab.Results
---@param width? integer default: `COLUMNS`, else 80
---@return string
local function render(results, width)
  width = width or tonumber((os.getenv "COLUMNS" or ""):match "^[1-9]%d*$") or DEFAULT_WIDTH
  local out = {}
  for _, shown in ipairs(tables.build(results)) do
    local fixed = #shown.fixed > 0 and ": " .. table.concat(shown.fixed, " ") or ""
    add_paragraph(out, shown.title .. fixed, width)
    out[#out + 1] = ""
    for _, band in ipairs(bands_of(shown, width)) do
      add_band(out, band)
    end
  end
  for _, note in ipairs(notes(results)) do
    add_paragraph(out, note, width)
  end
  return table.concat(out, "\n")
end

return render
