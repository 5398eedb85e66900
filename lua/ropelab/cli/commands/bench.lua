local argparse = require "argparse"
local status = require "ropelab.status"

---@param args string[]
local function run(args)
  local parser = argparse "ropelab bench"
  parser:option("--model"):argname "FILE"
  parser:option("--layer-type"):argname "TYPE"
  local options = require("ropelab.cli.command").parse("bench", parser, args)
  if options.layer_type and not options.model then
    status.stop(status.USAGE, "bench: --layer-type needs --model")
  end
  if options.model then
    require("ropelab.bench.model").model(options.model, options.layer_type):print()
  else
    require("ropelab.bench").run()
  end
end

---@type ropelab.Command
return {
  name = "bench",
  usage = "[--model FILE [--layer-type TYPE]]",
  summary = "check and time the built-in kernels, or a config.json's shapes",
  sweeps = true,
  takes_format = true,
  run = run,
}
