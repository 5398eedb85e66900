-- What the command line asked for. The host fills this in before a script runs.

---@class ropelab.Override
---@field name string
---@field values (number|string|boolean)[]

---@class ropelab.Settings
---@field overrides ropelab.Override[] each `--set`, in order
---@field format? string `--format`
---@field out? string `--out`
---@field resume? boolean `--resume`
---@field shard? ropelab.Shard `--shard`
---@field timeout_s? number `--timeout`
---@field dry_run? boolean `--dry-run`
---@field origin { script?: string, script_hash?: string, arguments?: string[] } what is being run
---@field supervised? boolean a process stands by to run the script again
---@field interactive? boolean a prompt follows, so output does not wait for the end
---@field restarted boolean it has done so
---@field failed boolean set by a sweep with a failed point, so that the process exits with 1
local settings = { overrides = {}, origin = {}, restarted = false, failed = false }

return settings
