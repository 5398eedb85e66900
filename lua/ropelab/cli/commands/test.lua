---@type ropelab.Command
return {
  name = "test",
  usage = "[BUSTED ARGS]",
  summary = "run specs with busted; with no path, ropelab's own",
  own_help = true,
  explains_no_gpu = true,
  run = function(args)
    return require("ropelab.testing").run(args)
  end,
}
