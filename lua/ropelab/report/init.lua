-- Renderers, which turn results into text.
local report = {}

---By the name that `--format` takes. The width is a wish, for formats that have one.
---@type table<string, fun(results: ropelab.Results, width?: integer): string>
report.formats = {
  table = require "ropelab.report.terminal",
}

return report
