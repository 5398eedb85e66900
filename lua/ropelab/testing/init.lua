-- Runs busted inside the host.
local assertions = require "ropelab.testing.assertions"
local cuda_tag = require "ropelab.testing.cuda_tag"
local gpu = require "ropelab.testing.gpu"
local host = require "ropelab.host"
local paths = require "ropelab.base.paths"
local status = require "ropelab.base.status"
local validate = require "ropelab.base.validate"

local testing = {}

local NAME = "ropelab test"
local FOR_PEOPLE = validate.set { "utfTerminal", "plainTerminal", "gtest" }

local tally = { passed = 0, failed = 0, skipped = 0 }

-- busted forgets the modules that a spec file loaded, but FFI types can be declared only once.
local function load_modules_once()
  require "ffi"
  for name in pairs(host.sources()) do
    local load_module, module = package.preload[name], package.loaded[name]
    package.preload[name] = function()
      module = module or load_module()
      return module
    end
  end
  -- This module would memoise ffi.typeof and its kin by their first argument alone.
  package.loaded["busted.luajit"] = function() end
end

local function find_busted()
  paths.search_first(paths.lua_modules)
  package.cpath = paths.c_modules .. "/?.so;" .. package.cpath
  local ok, problem = pcall(require, "busted.runner")
  if not ok then
    local reason = tostring(problem):match "[^\n]*"
    status.stop(status.FAILED, "cannot load busted (the package lua-busted): %s", reason)
  end
end

---@param busted table
local function count_results(busted)
  busted.subscribe({ "test", "end" }, function(_, _, outcome)
    tally.passed = tally.passed + (outcome == "success" and 1 or 0)
    tally.skipped = tally.skipped + (outcome == "pending" and 1 or 0)
    return nil, true
  end)
  -- These also come from outside tests: from a setup block, or a file that does not compile.
  for _, event in ipairs { "failure", "error" } do
    busted.subscribe({ event }, function()
      tally.failed = tally.failed + 1
      return nil, true
    end)
  end
end

---Called by busted once it exists, before it loads any spec.
function testing.attach()
  local busted = require "busted"
  assertions.register()
  cuda_tag.attach(busted)
  count_results(busted)
end

---@param args string[]
---@return table? options nil when the help was asked for and shown
local function parse(args)
  local parser = require "busted.modules.cli" { standalone = false }
  parser:set_name(NAME)
  local options, problem = parser:parse { unpack(args) }
  local given = validate.set(args)
  if not options and (given["--help"] or given["-h"]) then
    print(problem:match "Usage.*[^\n]\n" or problem)
  elseif not options then
    status.stop(status.USAGE, "%s", (problem:gsub("^" .. NAME .. ": error: ", "")))
  end
  return options
end

---@return string
local function why_none_ran()
  if tally.skipped == 0 then
    return "the paths, filters and tags select none"
  end
  local no_gpu = cuda_tag.skipped > 0 and " (specs tagged #cuda need a GPU: %s)" or ""
  return "every one was skipped" .. no_gpu:format(gpu.why_missing())
end

---@param args string[] busted's arguments
---@return integer # the exit status
function testing.run(args)
  load_modules_once()
  find_busted()
  local options = parse(args)
  if not options then
    return status.OK
  end

  _G.arg = { [0] = paths.executable, "-e", "require('ropelab.testing').attach()", unpack(args) }
  local roots = type(options.ROOT) == "table" and options.ROOT or { options.ROOT }
  if #roots == 1 and roots[1] == "spec" and not validate.set(args).spec then
    table.insert(_G.arg, paths.tests) -- in place of busted's default
    io.stderr:write "ropelab: no path given, so these are ropelab's own specs; try `test .`\n"
  end
  package.path = ("%s;%s/?.lua;%s/?/init.lua"):format(package.path, paths.tests, paths.tests)

  -- busted takes its name from its caller's chunk, and reports a failed run by raising nil.
  local start = loadstring("require 'busted.runner' { standalone = false }", "@" .. NAME)
  local ok, problem = pcall(start --[[@as function]])
  if problem ~= nil then
    error(problem, 0)
  elseif options.list then
    return ok and status.OK or status.FAILED
  end

  local ran_none = tally.passed + tally.failed == 0
  if ran_none then
    io.stderr:write("ropelab: no test was run, which is a failure: ", why_none_ran(), "\n")
  end
  local stream = FOR_PEOPLE[options.output] and io.stdout or io.stderr
  stream:write(
    ("%d passed, %d failed, %d skipped\n"):format(tally.passed, tally.failed, tally.skipped)
  )
  return ok and not ran_none and status.OK or status.FAILED
end

return testing
