-- The files that `--watch` looks at, and which changes to them are saves. It compares stamps, which
-- also works across a rename, a new link and a network file system.
local host = require "ropelab.host"

---@class ropelab.WatchedFile
---@field stamp? string as the latest run found it; nil if it was absent
---@field is_read? boolean by the latest run; nil if no run has read it
---@field is_made? boolean a run may be making it, so its changes count only once that has ended
---@field is_written? boolean the run under way has written it

---@class ropelab.Watched
---@field files table<string, ropelab.WatchedFile> by path
---@field script? string
---@field began number when the latest run did
local Watched = {}
Watched.__index = Watched

-- File times come from a clock that lags by up to one tick.
local TICK_S = 0.01

---@param script? string its absolute path
---@return ropelab.Watched
function Watched.new(script)
  return setmetatable({ files = script and { [script] = {} } or {}, script = script }, Watched)
end

---Call just before a run, so that a save is seen before the run says that it read the file.
function Watched:begin()
  self.began = host.seconds()
  for path, file in pairs(self.files) do
    file.stamp, file.is_read = host.stamp(path), path == self.script
  end
end

---@param note ropelab.Access
function Watched:add(note)
  local is_known = self.files[note.path] ~= nil
  local file = self.files[note.path] or {}
  self.files[note.path] = file
  if note.written then
    file.is_made, file.is_written = true, true
    return
  end
  -- A generator that the script starts leaves no other sign than a file younger than the run.
  local is_young = note.changed_at and note.changed_at > self.began - TICK_S
  file.is_made = file.is_made or not (is_known and file.stamp) and is_young
  if file.is_made or not is_known then
    file.stamp = note.stamp
  end
  file.is_read = true
end

---@param is_whole boolean the run succeeded, so what it did not read is no longer needed
function Watched:finish(is_whole)
  for path, file in pairs(self.files) do
    if file.is_written or file.is_made and not file.is_read then
      file.stamp, file.is_written = host.stamp(path), nil
    end
    local is_gone = file.is_made and not file.stamp -- a temporary file
    if file.is_read == nil or not file.is_read and (is_whole or is_gone) then
      self.files[path] = nil
    end
  end
end

---A file that has gone is not saved yet: an editor may be about to put the new one in its place.
---@param is_running boolean
---@return string[] paths in order
---@return string state which differs if any of them is saved again
---@return boolean is_partial a file is empty or has gone, as in the middle of a save
function Watched:saved(is_running)
  local paths, stamps, is_partial = {}, {}, false
  for path, file in pairs(self.files) do
    local stamp, _, bytes = host.stamp(path)
    if stamp ~= file.stamp and not (is_running and file.is_made) then
      paths[#paths + 1], stamps[path] = stamp and path, stamp
      is_partial = is_partial or bytes == 0 or not (stamp or file.is_made)
    end
  end
  table.sort(paths)
  return paths, host.digest(stamps), is_partial
end

---@return integer # how many of the files exist
function Watched:count()
  local count = 0
  for _, file in pairs(self.files) do
    count = count + (file.stamp and 1 or 0)
  end
  return count
end

return Watched
