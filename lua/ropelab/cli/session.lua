-- What surrounds anything that may run sweeps: the journal, the `--out` file, supervision, and the
-- check that the sweep options found a sweep.
local flags = require "ropelab.cli.flags"
local host = require "ropelab.host"
local journal = require "ropelab.sweep.journal"
local ledger = require "ropelab.sweep.ledger"
local out = require "ropelab.results.out"
local partial = require "ropelab.sweep.partial"
local provenance = require "ropelab.results.provenance"
local settings = require "ropelab.base.settings"
local status = require "ropelab.base.status"
local supervisor = require "ropelab.cli.supervisor"

local session = {}

---@param options table
---@param except? string
---@return string? # the first option given that only a sweep heeds
local function sweep_option(options, except)
  for _, flag in ipairs(flags) do
    if flag.for_sweeps and flag.name ~= except and options[flag.name][1] then
      return "--" .. flag.name
    end
  end
end

---@param request ropelab.Request
---@param supervised boolean
local function check_options(request, supervised)
  local command, given = request.command, sweep_option(request.options)
  if command and not command.sweeps and given then
    status.stop(status.USAGE, "%s does not apply to %s; it is for sweeps", given, command.name)
  elseif command and not command.takes_format and settings.format then
    status.stop(status.USAGE, "--format does not apply to %s", command.name)
  elseif settings.resume and not settings.out then
    status.stop(status.USAGE, "--resume needs --out FILE, the file to carry on with")
  elseif settings.timeout_s and not supervised then
    local message = "--timeout needs a script that can be restarted, so it does not work in the "
      .. "REPL, under a profiler or with ROPELAB_SUPERVISE=0"
    status.stop(status.USAGE, message)
  end
end

---@param request ropelab.Request
---@param code integer
---@param history ropelab.History
local function conclude(request, code, history)
  if code == status.INTERRUPTED then
    partial.print(history)
  elseif code == status.OK and not next(history.sweeps) then
    local unused = sweep_option(request.options, history.expanded and "set" or nil)
    if unused then
      status.stop(status.USAGE, "%s had no effect, because no sweep was run", unused)
    end
  end
end

---Call when the script has run to its end.
function session.finish()
  provenance.check_strings(out.found.inputs)
  ledger.report_unclaimed()
  journal.add "ended"
end

---Prints what is done. The supervisor does so instead if this process never gets here.
function session.interrupt()
  host.watch(false)
  local history = journal.read()
  journal.add "left"
  partial.print(history)
end

---@param request ropelab.Request
---@param work fun(): integer gives the exit status
---@return integer
function session.run(request, work)
  local command = request.command
  local repeatable = command and command.sweeps or request.script or request.options.e[1]
  local supervised = repeatable and supervisor.is_wanted() or false
  check_options(request, supervised)
  if command and not command.sweeps then
    return work()
  end
  journal.open()
  out.open()
  local ok, code = pcall(supervised and supervisor.run or work)
  if ok and not code then
    return work() -- this is the worker, and the rest is the supervisor's
  end
  local history = journal.read(journal.past)
  -- Failed rows give status 1 to a run that is whole, and `os.exit(0)` ends one early by choice.
  local ended = ok and (code == status.OK or code == status.FAILED and history.ended)
  out.close(ended and next(history.sweeps) and not (history.stopped or history.sweep) or false)
  if not ok then
    error(code, 0)
  end
  ---@cast code integer
  conclude(request, code, history)
  return code
end

return session
