-- Labels beside their descriptions, as help shows them.
local text = require "ropelab.report.text"

local WIDTH, WIDEST_LABEL = 80, 30

---Fits 80 columns. A label that is too long gets a line to itself.
---@param rows string[][] each is a label and its description
---@param indent string
---@return string
local function columns(rows, indent)
  local label_width, lines = 0, {}
  for _, row in ipairs(rows) do
    label_width = math.max(label_width, #row[1] <= WIDEST_LABEL and #row[1] or 0)
  end
  local margin = (" "):rep(#indent + label_width + 2)
  for _, row in ipairs(rows) do
    local label, description = indent .. row[1], {}
    text.wrap(description, row[2], WIDTH - #margin)
    if #row[1] > label_width or not description[1] then
      local first = #lines + 1
      text.wrap(lines, row[1], WIDTH - #indent)
      for index = first, #lines do
        lines[index] = indent .. lines[index]
      end
      label = ""
    end
    for _, line in ipairs(description) do
      lines[#lines + 1], label = label .. margin:sub(#label + 1) .. line, ""
    end
  end
  return table.concat(lines, "\n")
end

return columns
