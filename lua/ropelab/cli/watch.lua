-- `--watch`: runs the same command line in a new process each time a file that it read is saved.
local Watched = require "ropelab.cli.watched"
local errors = require "ropelab.base.errors"
local host = require "ropelab.host"
local inputs = require "ropelab.base.inputs"
local progress = require "ropelab.sweep.progress"
local record = require "ropelab.base.record"
local settings = require "ropelab.base.settings"
local status = require "ropelab.base.status"

local watch = {}

-- It tells a run that it is one, and names the descriptor that takes its notes.
local CHANNEL = "ROPELAB_WATCH_NOTES"
local POLL_S, MOST_NAMED = 0.05, 3
-- How long the files must stay as they are, and how long if one is empty or has gone.
local QUIET_S, PARTIAL_QUIET_S = 0.15, 1
-- Longer than the supervisor gives a point to stop.
local GRACE_S = 3

local is_interrupted = false

---@class ropelab.WatchedRun
---@field id integer its process
---@field notes integer a descriptor
---@field bytes integer how much of it has been read
---@field ending? integer|string its exit status, or a signal in words

---In a run that a watcher has started, begins to tell it which files are read.
---@return boolean # whether this is such a run
function watch.join()
  local notes = tonumber(os.getenv(CHANNEL) or "")
  if notes then
    host.set_variable(CHANNEL, nil)
    inputs.watch(function(access)
      assert(host.log_append(notes, record.encode(access) .. "\n"))
    end)
  end
  return notes ~= nil
end

---@param words string[]
---@param watched ropelab.Watched
---@return ropelab.WatchedRun
local function start(words, watched)
  local notes = assert(host.log_open())
  host.set_variable(CHANNEL, tostring(notes))
  watched:begin()
  return { id = host.spawn(words, host.executable, notes), notes = notes, bytes = 0 }
end

---Takes in what the run has done since the last call.
---@param run ropelab.WatchedRun
---@param watched ropelab.Watched
local function follow(run, watched)
  run.ending = host.reap(run.id)
  for line in assert(host.log_read(run.notes, run.bytes)):gmatch "[^\n]*\n" do
    run.bytes = run.bytes + #line
    watched:add(record.decode(line, "--watch"))
  end
  if run.ending then
    host.log_close(run.notes)
    watched:finish(run.ending == status.OK)
  end
end

---@param run ropelab.WatchedRun
---@param watched ropelab.Watched
---@param signal "interrupt"|"terminate"
local function stop(run, watched, signal)
  local deadline = host.seconds() + GRACE_S
  if not run.ending then
    host.signal(run.id, signal)
  end
  while not run.ending do
    if host.seconds() > deadline then
      host.signal(run.id, "kill")
    end
    host.sleep(POLL_S / 5)
    follow(run, watched)
  end
end

---@param run ropelab.WatchedRun
---@param count integer of files
local function announce_end(run, count)
  local how = run.ending == status.OK and "finished"
    or type(run.ending) == "number" and "failed with status " .. run.ending
    or "was killed by " .. run.ending
  local template = "ropelab: the run %s; watching %d file%s, Ctrl-C leaves"
  errors.tell(template, how, count, count == 1 and "" or "s")
end

---@param run ropelab.WatchedRun
---@param watched ropelab.Watched
---@return string[]? # the files that were saved, once they have settled; nil after Ctrl-C
local function await_save(run, watched)
  local last_state, since
  while not is_interrupted do
    if not run.ending then
      follow(run, watched)
      if run.ending and not is_interrupted then
        announce_end(run, watched:count())
      end
    end
    local paths, state, is_partial = watched:saved(not run.ending)
    if state ~= last_state then
      last_state, since = state, host.seconds()
    elseif paths[1] and host.seconds() - since > (is_partial and PARTIAL_QUIET_S or QUIET_S) then
      return paths
    end
    host.sleep(POLL_S)
  end
end

---@param paths string[]
local function announce_save(paths)
  local names = {}
  for i = 1, math.min(#paths, MOST_NAMED) do
    names[i] = paths[i]:match "[^/]*$"
  end
  local others = #paths > #names and (" and %d more"):format(#paths - #names) or ""
  progress.clear()
  errors.tell("\nropelab: %s%s changed; running again", table.concat(names, ", "), others)
end

---@param request ropelab.Request
local function check(request)
  local problem = request.command and "does not apply to " .. request.command.name
    or request.options.interactive and "cannot be combined with -i"
    or settings.out and "cannot be combined with --out, whose file holds one version's rows"
    or not (request.script or request.options.e[1]) and "needs a script"
    or request.script == "-" and "needs a script in a file, not standard input"
  if problem then
    status.stop(status.USAGE, "--watch %s", problem)
  elseif request.script and not host.stamp(request.script) then
    status.stop(status.USAGE, "--watch: there is no regular file %s", request.script)
  end
end

---@param request ropelab.Request
---@param words string[] the command line that it was read from
---@return integer # the exit status
function watch.run(request, words)
  check(request)
  jit.off() -- a compiled loop would not notice Ctrl-C
  host.on_interrupt(function()
    is_interrupted = true
  end)
  local watched = Watched.new(request.script and inputs.absolute(request.script))
  while not is_interrupted do
    local run = start(words, watched)
    local saved = await_save(run, watched)
    stop(run, watched, saved and "terminate" or "interrupt")
    if saved then
      announce_save(saved)
    end
  end
  return status.INTERRUPTED
end

return watch
