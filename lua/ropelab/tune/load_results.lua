-- A results file as the object that a sweep gives.
local Results = require "ropelab.sweep.results"
local file = require "ropelab.results.file"
local merge = require "ropelab.report.merge"
local tables = require "ropelab.base.tables"
local tuned = require "ropelab.tune.tuned"
local validate = require "ropelab.base.validate"

---Reads a results file. `rows`, `print` and `plot` cover all of it; `sweeps` has each sweep apart.
---A file that holds just one search reads as the result of `rl.tune`.
---@param path string
---@return ropelab.Results
local function load_results(path)
  if validate.type("load_results", "path", path, "string"):find "%z" then
    validate.fail("load_results", "path", "free of zero bytes", path)
  end
  local contents = file.read(path)
  local sweeps = merge.files { contents }
  local tunings = tuned.find(sweeps)
  if #tunings == 1 and #sweeps == 2 then
    return tunings[1] --[[@as any]]
  end
  local whole = #sweeps == 1 and tables.merge(sweeps[1]) or { name = path }
  whole.tunings = tunings[1] and tunings
  whole.header, whole.sweeps, whole.rows = contents.header, sweeps, {}
  for _, sweep in ipairs(sweeps) do
    table.move(sweep.rows, 1, #sweep.rows, #whole.rows + 1, whole.rows)
    setmetatable(sweep, Results)
  end
  return setmetatable(whole, Results)
end

return load_results
