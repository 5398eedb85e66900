-- Deals a section's points into panels. Parameters that move together count as one axis.
local params = require "ropelab.base.params"
local tables = require "ropelab.report.tables"
local validate = require "ropelab.base.validate"

local axes = {}

-- More than these would crowd a mark's label, so only the axis names them.
local MOST_COMPANIONS = 2

---@class ropelab.Layout
---@field axis string its title
---@field title? string what the chart is "by"
---@field panels ropelab.Panel[]
---@field ranked? boolean the marks are candidates, of which the fastest matter

---@class ropelab.Partition
---@field count integer
---@field [integer] integer each point's class

---@param column ropelab.Column
---@param classes? ropelab.Partition
---@return ropelab.Partition # the classes, each split by the column's cells
local function split(column, classes)
  local finer, numbers = { count = 0 }, {}
  for i, cell in ipairs(column.cells) do
    local key = (classes and classes[i] or 0) .. " " .. cell
    if not numbers[key] then
      finer.count = finer.count + 1
      numbers[key] = finer.count
    end
    finer[i] = numbers[key]
  end
  return finer
end

---@param along ropelab.Column
---@param labels ropelab.Column[]
---@param in_grid table<string, true>
---@return ropelab.Column[] titles the columns that are constant in each panel
---@return ropelab.Column[] companions those that change only with `along`, or with it and a title
local function assign_roles(along, labels, in_grid)
  local classes, panels, is_key = split(along), { count = 1 }, {}
  for _, wanted in ipairs { true, false } do -- a grid's axes are likelier to be the causes
    for _, label in ipairs(labels) do
      local finer = (in_grid[label.name] == true) == wanted and split(label, classes)
      if finer and finer.count > classes.count then
        classes, panels, is_key[label] = finer, split(label, panels), true
      end
    end
  end
  local titles, companions = {}, {}
  for _, label in ipairs(labels) do
    if label ~= along then
      local is_title = is_key[label] or split(label, panels).count == panels.count
      table.insert(is_title and titles or companions, label)
    end
  end
  return titles, companions
end

---@param labels ropelab.Column[]
---@param line integer
---@param first? string
---@return string
local function describe(labels, line, first)
  local words = { first }
  for _, label in ipairs(labels) do
    words[#words + 1] = label.title .. "=" .. label.cells[line]
  end
  return table.concat(words, " ")
end

---@return ropelab.Panel[] panels
---@return fun(title: string, label: string, rows: table<any, ropelab.Row>, at?: number) add
local function new_panels()
  local panels, by_title = {}, {}
  return panels,
    function(title, label, rows, at)
      if not by_title[title] then
        by_title[title] = { title = title, marks = {}, numeric = true }
        panels[#panels + 1] = by_title[title]
      end
      local panel = by_title[title]
      table.insert(panel.marks, { label = label, at = at, rows = rows, values = {}, failures = {} })
      panel.numeric = panel.numeric and at ~= nil
    end
end

---@param points ropelab.Params[]
---@param labels ropelab.Column[]
---@param along? ropelab.Column without it, the points stand side by side in one panel
---@param in_grid table<string, true>
---@param by_point table<string, table<any, ropelab.Row>>
---@return ropelab.Layout
---@return ropelab.Column[] companions
local function deal(points, labels, along, in_grid, by_point)
  local titles, companions = {}, labels
  if along then
    titles, companions = assign_roles(along, labels, in_grid)
  end
  local shown = (not along or #companions <= MOST_COMPANIONS) and companions or {}
  local panels, add = new_panels()
  for i, point in ipairs(points) do
    local rows, at = by_point[params.key(point)], along and point[along.name]
    if rows then
      at = type(at) == "number" and at * 0 == 0 and at or nil
      add(describe(titles, i), describe(shown, i, along and along.cells[i]), rows, at)
    end
  end
  local names = {}
  for i, companion in ipairs(along and companions or {}) do
    names[i] = companion.title
  end
  local axis = (along and along.title or "")
    .. (names[1] and ", with " .. table.concat(names, ", ") or "")
  return { axis = axis, title = along and along.title, panels = panels }, companions
end

---@param layout ropelab.Layout
---@return boolean # it has several panels, and none has two marks to compare
local function is_scattered(layout)
  for _, panel in ipairs(layout.panels) do
    if #panel.marks > 1 then
      return false
    end
  end
  return #layout.panels > 1
end

---A layout along the section's own axis, else along each of the grid's.
---@param section ropelab.Section
---@param labels ropelab.Column[]
---@param grid string[]
---@param by_point table<string, table<any, ropelab.Row>>
---@param wanted? string the only axis to draw along
---@return ropelab.Layout[]
function axes.layouts(section, labels, grid, by_point, wanted)
  local in_grid, layouts, covered = validate.set(grid), {}, {}
  local own = wanted or section.axis
  for _, label in ipairs(labels) do
    if label.name == own or not own and (in_grid[label.name] or #labels == 1) then
      local layout, companions = deal(section.points, labels, label, in_grid, by_point)
      if own or not (covered[label] or is_scattered(layout)) then
        layouts[#layouts + 1] = layout
        for _, companion in ipairs(companions) do
          covered[companion] = covered[companion]
            or split(companion).count == split(label, split(companion)).count
        end
      end
    end
  end
  if #layouts == 0 and not wanted then
    layouts[1] = deal(section.points, labels, nil, in_grid, by_point)
  end
  return layouts
end

---A tuning's layout: a panel for each point, and in it a mark for each candidate. Its one series
---has no name.
---@param section ropelab.Section
---@param labels ropelab.Column[]
---@param rows_at table<string, ropelab.Row[]> by the point's key
---@return ropelab.Layout
function axes.candidates(section, labels, rows_at)
  local titles, panels, add = {}, new_panels()
  for _, label in ipairs(labels) do
    titles[#titles + 1] = label.name ~= "candidate" and label or nil
  end
  for i, point in ipairs(section.points) do
    for _, row in ipairs(rows_at[params.key(point)] or {}) do
      local name = point.candidate and tables.point_name(point.candidate) or row.impl or "all"
      add(describe(titles, i), name, { [""] = row })
    end
  end
  return { axis = "candidate", title = "candidate", panels = panels, ranked = true }
end

return axes
