local argparse = require "argparse"
local status = require "ropelab.status"

---@param args string[]
local function run(args)
  local parser = argparse("ropelab bench"):add_help(false)
  parser:option "--model"
  parser:option "--layer-type"
  local ok, options = parser:pparse(args)
  if not ok then
    status.stop(status.USAGE, "bench: %s\nIt takes --model FILE and --layer-type TYPE.", options)
  elseif options.layer_type and not options.model then
    status.stop(status.USAGE, "bench: --layer-type needs --model")
  end
  if options.model then
    require("ropelab.model.bench").model(options.model, options.layer_type):print()
  else
    require("ropelab.bench").run()
  end
end

---@type ropelab.Command
return {
  name = "bench",
  usage = "[--model FILE]",
  summary = "check and time the built-in kernels, or a config.json's shapes",
  sweeps = true,
  run = run,
}
