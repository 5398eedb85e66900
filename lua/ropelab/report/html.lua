-- Results as one web page, which needs no script and no other file.
local Row = require "ropelab.results.row"
local charts = require "ropelab.report.charts"
local failures = require "ropelab.report.failures"
local notes = require "ropelab.report.notes"
local params = require "ropelab.base.params"
local svg = require "ropelab.report.svg"
local tables = require "ropelab.report.tables"
local text = require "ropelab.report.text"
local validate = require "ropelab.base.validate"

local MOST_LINES, MOST_GROUPS, MOST_NOTES, OPEN_LINES = 200, 16, 50, 24
local OPEN_FAILURES, MOST_WINNERS, MOST_NOTE_CHARACTERS = 6, 2000, 1000
local MOST_BYTES = 4 * 2 ^ 20
local ENVIRONMENT =
  { "device_name", "driver", "cuda", "ropelab", "luajit", "script", "seed", "date" }
local FAILURES = validate.set { "WRONG", "ERROR", "CRASHED", "TIMEOUT" }

local HEAD = [[
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%s</title>
<style>
:root { color-scheme: light dark; --ink: #1f2328; --paper: #fff; --dim: #59636e;
  --rule: #d1d9e0; --stripe: #f6f8fa; --bad: #c4222e; }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e6edf3; --paper: #0d1117; --dim: #9aa4af;
    --rule: #3d444d; --stripe: #161b22; --bad: #ff7b72; }
}
body { max-width: 1120px; margin: 2rem auto; padding: 0 1rem; color: var(--ink);
  background: var(--paper); font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 2rem 0 .25rem; font-size: 1.6rem; }
h2 { margin: 2rem 0 0; font-size: 1.15rem; }
p { margin: .25rem 0; color: var(--dim); }
svg { max-width: 100%%; vertical-align: top; }
figure { margin: .5rem 0; }
figcaption { margin-bottom: .5rem; }
summary { margin-top: .75rem; cursor: pointer; font-weight: 600; }
.scroll { overflow-x: auto; }
table { margin: .5rem 0; border-collapse: collapse; font-size: 13px; white-space: nowrap;
  font-variant-numeric: tabular-nums; }
th, td { padding: 2px 8px; text-align: right; }
th[colspan] { text-align: center; }
thead { border-bottom: 1px solid var(--dim); }
colgroup + colgroup { border-left: 1px solid var(--rule); }
tbody tr:nth-child(even) { background: var(--stripe); }
.bad { color: var(--bad); font-weight: 600; }
.failures { padding: .5rem 1rem; border-left: 4px solid var(--bad); background: var(--stripe); }
.failures h2 { margin: 0; }
ul { margin: .25rem 0; padding-left: 1.25rem; }
</style>
</head>
<body>]]

---@param tag string
---@param content string
---@return string
local function element(tag, content)
  return ("<%s>%s</%s>"):format(tag, text.markup(content), tag)
end

---@param kept integer
---@param count integer
---@param what string
---@return string
local function admission(kept, count, what)
  local template = "<p>The first %d of %d %s are shown. CSV and JSON hold every row.</p>"
  return kept < count and template:format(kept, count, what) or ""
end

---@param paragraphs string[]
---@param most_open integer the rest are folded away
---@param most integer
---@param what string
---@return string
local function list_html(paragraphs, most_open, most, what)
  local open, folded = {}, {}
  for i = 1, math.min(#paragraphs, most) do
    local item = "<li>" .. text.markup(paragraphs[i], MOST_NOTE_CHARACTERS) .. "</li>\n"
    table.insert(i <= most_open and open or folded, item)
  end
  local rest = "<details><summary>%d more</summary><ul>%s</ul></details>"
  return ("<ul>%s</ul>"):format(table.concat(open))
    .. (folded[1] and rest:format(#folded, table.concat(folded)) or "")
    .. admission(most, #paragraphs, what)
end

---@param shown ropelab.Table with at least one group
---@return string
local function table_html(shown)
  local groups = { #shown.labels > 0 and { title = "", columns = shown.labels } or nil }
  table.move(shown.groups, 1, MOST_GROUPS, #groups + 1, groups)
  local spans, titles, names, columns = {}, {}, {}, {}
  for i, group in ipairs(groups) do
    spans[i] = ('<colgroup span="%d"></colgroup>'):format(#group.columns)
    titles[i] = ('<th colspan="%d">%s</th>'):format(#group.columns, text.markup(group.title))
    for _, column in ipairs(group.columns) do
      names[#names + 1], columns[#columns + 1] = element("th", column.title), column
    end
  end
  local count, lines, noun = #columns[1].cells, {}, shown.by_row and "row" or "point"
  for line = 1, math.min(count, MOST_LINES) do
    local cells = {}
    for i, column in ipairs(columns) do
      local cell = column.cells[line]
      local tag = not column.name and FAILURES[cell] and '<td class="bad">' or "<td>"
      cells[i] = tag .. text.markup(cell, 80) .. "</td>"
    end
    lines[line] = "<tr>" .. table.concat(cells) .. "</tr>\n"
  end
  return table.concat {
    count <= OPEN_LINES and "<details open>" or "<details>",
    element("summary", ("Table: %d %s%s"):format(count, noun, count == 1 and "" or "s")),
    '<div class="scroll"><table>' .. table.concat(spans),
    ("<thead><tr>%s</tr><tr>%s</tr></thead>\n"):format(table.concat(titles), table.concat(names)),
    "<tbody>" .. table.concat(lines) .. "</tbody></table></div>",
    admission(MOST_LINES, count, noun .. "s"),
    admission(MOST_GROUPS, #shown.groups, "implementations"),
    "</details>",
  }
end

---@param figure ropelab.Figure
---@param name string the sweep's, which is a heading already
---@return string
local function figure_html(figure, name)
  local keys, panels = svg.inline(figure)
  return (figure.title == name and "" or element("h2", figure.title))
    .. element("p", figure.note)
    .. ("<figure><figcaption>%s</figcaption>\n%s</figure>"):format(keys, panels)
end

---@param results ropelab.Results
---@param said ropelab.Said
---@return string
local function introduction(results, said)
  local facts, counts, tally = {}, {}, {}
  for _, name in ipairs(ENVIRONMENT) do
    local value = results.header and results.header[name]
    facts[#facts + 1] = value and name:gsub("_name", "") .. ": " .. params.show(value) or nil
  end
  for _, row in ipairs(results.rows) do
    counts[row.status] = (counts[row.status] or 0) + 1
  end
  for i, status in ipairs(validate.sorted_keys(counts)) do
    tally[i] = ("%d %s"):format(counts[status], status)
  end
  local environment = table.concat(facts, " · ")
  local is_new = said["the environment"] ~= environment
  said["the environment"] = environment
  local missing = #(results.missing or {})
  return element("h1", results.name)
    .. (is_new and element("p", environment) or "")
    .. element("p", "Rows: " .. (tally[1] and table.concat(tally, ", ") or "none") .. ".")
    .. (missing > 0 and ('<p class="bad">Missing points: %d.</p>'):format(missing) or "")
end

---@param sweeps ropelab.Results[]
---@return string # what failed in any of them, for the top of the page
local function failures_html(sweeps)
  local paragraphs, failed, total = {}, 0, 0
  for _, results in ipairs(sweeps) do
    for _, paragraph in ipairs((failures(results.rows))) do
      paragraphs[#paragraphs + 1] = (#sweeps > 1 and results.name .. ": " or "") .. paragraph
    end
    for _, row in ipairs(results.rows) do
      failed, total = failed + (Row.has_failed(row) and 1 or 0), total + 1
    end
  end
  local template = '<section class="failures"><h2 class="bad">%d of %d rows failed</h2>%s</section>'
  local list = list_html(paragraphs, OPEN_FAILURES, MOST_NOTES, "failures")
  return failed > 0 and template:format(failed, total, list) or ""
end

---@param results ropelab.Results
---@param said ropelab.Said
---@param add fun(piece: string)
local function add_sweep(results, said, add)
  add(introduction(results, said))
  local winners = notes.winners(results, said)
  if winners[1] then
    add("<h2>Winners</h2>" .. list_html(winners, OPEN_LINES, MOST_WINNERS, "lines"))
  end
  local drawn, at = charts.build(results, {}, svg.MOST_MARKS), 1
  local built = tables.build(results)
  for i, shown in ipairs(built) do
    -- A sweep with one table may have a chart for each axis of its grid.
    local first = at
    while drawn[at] and (#built == 1 or drawn[at].section == i) do
      add(figure_html(svg.figure(drawn[at]), results.name))
      at = at + 1
    end
    if at == first then
      add(element("h2", shown.title) .. element("p", table.concat(shown.fixed, " ")))
    end
    add(#shown.groups > 0 and table_html(shown) or "")
  end
  local roofline = svg.roofline(results)
  if roofline then
    add(figure_html(roofline, results.name))
  end
  local all = notes.list(results, said, true)
  add(all[1] and "<h2>Notes</h2>" .. list_html(all, MOST_NOTES, MOST_NOTES, "notes") or "")
end

---@param sweeps ropelab.Results[]
---@return string
local function render(sweeps)
  local title = #sweeps == 1 and sweeps[1].name or "ropelab results"
  local out, bytes, said = { HEAD:format(text.markup(title)), failures_html(sweeps) }, 0, {}
  for _, results in ipairs(sweeps) do
    if bytes <= MOST_BYTES then
      add_sweep(results, said, function(piece)
        bytes = bytes + #piece
        out[#out + 1] = bytes <= MOST_BYTES and piece or nil
      end)
    end
  end
  if bytes > MOST_BYTES then
    out[#out + 1] = '<p class="bad">The page is full. CSV and JSON hold every row.</p>'
  end
  return table.concat(out, "\n") .. "\n</body>\n</html>"
end

return render
