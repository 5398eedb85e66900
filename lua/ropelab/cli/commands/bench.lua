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
  local groups, sweeps = {}, {}
  for _, builtin in ipairs(require "ropelab.ops") do
    local own = builtin.benchmark.groups
    table.move(own, 1, #own, #groups + 1, groups)
    sweeps[#sweeps + 1] = options.model and builtin.benchmark.model(options)
  end
  local benchmark = require "ropelab.operator.benchmark"
  if options.model then
    benchmark.run_model(sweeps)
  else
    benchmark.run(groups)
  end
end

---@type ropelab.Command
return {
  name = "bench",
  usage = "[--model FILE [--layer-type TYPE] [--tower PART]]",
  summary = "check and time the built-in kernels, or a config.json's shapes",
  sweeps = true,
  takes_format = true,
  run = run,
}
