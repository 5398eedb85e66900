-- The command line, from its words to the exit status.
local arguments = require "ropelab.cli.arguments"
local compilers = require "ropelab.tune.compilers"
local errors = require "ropelab.base.errors"
local flags = require "ropelab.cli.flags"
local gpu = require "ropelab.testing.gpu"
local deferred = require "ropelab.report.deferred"
local host = require "ropelab.host"
local native = require "ropelab.base.native"
local script = require "ropelab.cli.script"
local session = require "ropelab.cli.session"
local settings = require "ropelab.base.settings"
local status = require "ropelab.base.status"
local supervisor = require "ropelab.cli.supervisor"
local traceback = require "ropelab.base.traceback"
local watch = require "ropelab.cli.watch"

local cli = {}

---@param options table
---@param flag ropelab.Flag
local function apply_flag(options, flag)
  local values = options[flag.name]
  local inherited = flag.variable and os.getenv(flag.variable) or ""
  if #values == 0 and inherited ~= "" then
    flag.apply(inherited, flag.variable)
  end
  for index, value in ipairs(values) do
    if flag.repeats or index == #values then
      flag.apply(value, "--" .. flag.name)
    end
  end
end

---@param options table
---@param uses_device? boolean which of the flags
local function apply_flags(options, uses_device)
  for _, flag in ipairs(flags) do
    if flag.apply and flag.uses_device == uses_device then
      apply_flag(options, flag)
    end
  end
end

local function check_gpu()
  local complaint = gpu.unmet_requirement()
  if complaint then
    status.stop(status.FAILED, "%s", complaint)
  end
end

-- An error in a script's last kernel would otherwise go unseen.
local function wait_for_gpus()
  if not native.faulted then
    native.check(native.C.rl_sync())
  end
end

---@param value any
---@return ropelab.Stop
local function as_stop(value)
  return status.is_stop(value) and value
    or { status = status.FAILED, message = traceback.describe(value) }
end

---Calls a function that gives an exit status, and shows any error that it raises.
---@param body function
---@param ... any
---@return integer
local function reported(body, ...)
  local ok, result = xpcall(body, as_stop, ...)
  if ok then
    return result
  end
  -- When memory or the stack has run out, Lua gives a bare message in place of the handler's.
  local stop = type(result) == "table" and result or as_stop(result) --[[@as ropelab.Stop]]
  host.mute(false)
  errors.tell("ropelab: %s", stop.message)
  return stop.status
end

---@param request ropelab.Request
---@param text? string the script's
---@param compile ropelab.Compiler
---@return integer
local function run_lua(request, text, compile)
  for _, code in ipairs(request.options.e) do
    script.run_code(code, compile)
  end
  if text then
    script.run_file(request.script, text, request.args, compile)
  end
  wait_for_gpus()
  return status.OK
end

---Runs any script or `-e`, and then the REPL, whatever became of them.
---@param request ropelab.Request
---@param text? string the script's
---@return integer? # nil if nothing has decided the exit status
local function interact(request, text)
  local repl = require "ropelab.repl"
  settings.interactive = true
  local code = reported(function()
    repl.catch_interrupts()
    return run_lua(request, text, require("ropelab.repl.scope").load_script)
  end)
  repl.ignore_interrupts()
  supervisor.dismiss()
  deferred.release()
  return repl.run(arguments.for_restart(request)) or code ~= status.OK and code or nil
end

---@param request ropelab.Request
---@param text? string the script's
---@return integer
local function work(request, text)
  apply_flags(request.options, true)
  local command = request.command
  if not (command and command.explains_no_gpu) then
    check_gpu()
  end
  local code
  if command then
    code = command.run(request.args)
    check_gpu()
  elseif request.options.interactive or not (text or request.options.e[1]) then
    code = interact(request, text)
  else
    run_lua(request, text, loadstring)
  end
  if command or not code then
    session.finish()
  end
  if not code and settings.failed then
    require("ropelab.sweep.unreported").report()
    return status.FAILED
  end
  return code or status.OK
end

---@param request ropelab.Request
---@param text? string the script's
---@return table # what a results file records of it
local function origin_of(request, text)
  local code = table.concat(request.options.e, "\0")
  local name = request.script or request.command and request.command.name or code ~= "" and "-e"
  return {
    script = name or nil,
    script_hash = name and host.fingerprint(request.command and name or code .. (text or ""))
      or nil,
    arguments = request.args,
  }
end

---@param words string[]
---@return integer
local function run(words)
  local request = arguments.parse(words)
  if request.options.help or request.options.version then
    print(request.options.help and arguments.help() or "ropelab " .. host.version)
    return status.OK
  end
  apply_flags(request.options)
  if request.options.watch[1] and not watch.join() then
    return watch.run(request, words)
  end
  local text = request.script and script.read(request.script)
  settings.origin = origin_of(request, text)
  return session.run(request, function()
    return reported(work, request, text)
  end)
end

-- Exits instead of raising, so that no pcall carries on with the next test or sweep point.
local function exit_interrupted()
  host.mute(false)
  errors.tell("\nropelab: %s", traceback.describe "interrupted")
  pcall(session.interrupt)
  os.exit(status.INTERRUPTED)
end

---@param words string[]
---@return integer # the exit status
function cli.main(words)
  if words[1] == compilers.FLAG then
    return compilers.serve(words[2])
  end
  host.on_interrupt(exit_interrupted)
  -- NVIDIA's tools walk the stack at each launch, and crash on the frames of compiled Lua.
  if native.C.rl_is_profiled() then
    jit.off()
  end
  local code = reported(run, words)
  return not deferred.release() and code == status.OK and status.FAILED or code
end

return cli
