local argparse = require "argparse"
local status = require "ropelab.base.status"

---@param args string[]
local function run(args)
  local parser = argparse "ropelab bench"
  parser:option("--model"):argname "FILE"
  parser:option("--layer-type"):argname "TYPE"
  parser:option("--tower"):choices { "text", "vision", "audio" }
  local options = require("ropelab.cli.command").parse("bench", parser, args)
  if (options.layer_type or options.tower) and not options.model then
    local flag = options.tower and "--tower" or "--layer-type"
    status.stop(status.USAGE, "bench: %s needs --model", flag)
  end
  for _, builtin in ipairs(require "ropelab.ops") do
    if options.model then
      builtin.benchmark.model(options.model, options.layer_type, options.tower):print()
    else
      builtin.benchmark.run()
    end
  end
end

---@type ropelab.Command
return {
  name = "bench",
  usage = "[--model FILE [OPTIONS]]",
  summary = "check and time the built-in kernels, or a config.json's shapes",
  sweeps = true,
  takes_format = true,
  run = run,
}
