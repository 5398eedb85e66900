-- The named commands, in the order of the help.

---@class ropelab.Command
---@field name string
---@field usage string what follows the name
---@field summary string
---@field own_help? boolean `--help` after the name is left to the command
---@field explains_no_gpu? boolean it runs before ROPELAB_REQUIRE_CUDA fails the process
---@field sweeps? boolean it runs sweeps, so it takes their options and is supervised
---@field takes_format? boolean it heeds `--format`
---@field run fun(args: string[]): integer? takes what is not a host option; gives the exit status

---@type ropelab.Command[]
local commands = {
  (require "ropelab.cli.commands.test"),
  (require "ropelab.cli.commands.info"),
  (require "ropelab.cli.commands.bench"),
}
for _, builtin in ipairs(require "ropelab.ops") do
  table.move(builtin.commands, 1, #builtin.commands, #commands + 1, commands)
end
table.insert(commands, (require "ropelab.cli.commands.report"))
table.insert(commands, (require "ropelab.cli.commands.compare"))

return commands
