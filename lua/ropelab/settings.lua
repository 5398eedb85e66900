-- What the command line asked for. The host fills this in before a script runs.

---@class ropelab.Override
---@field name string
---@field values (number|string|boolean)[]

---@class ropelab.Settings
---@field overrides ropelab.Override[] each `--set`, in order
---@field format? string `--format`
---@field failed boolean set by a sweep with a failed point, so that the process exits with 1
local settings = { overrides = {}, failed = false }

return settings
