-- Keeps a growing file whole, whatever else removes, replaces or overwrites it meanwhile. Its true
-- text is in a copy in memory, which every process of the run shares.
local errors = require "ropelab.base.errors"
local host = require "ropelab.host"
local status = require "ropelab.base.status"

---@class ropelab.Keeper
---@field name string the path as the user gave it
---@field path string absolute, in case the script changes folder
---@field descriptor integer
---@field copy integer empty until the first write
---@field initial string what the file held when it was opened
---@field created boolean
---@field adrift? boolean the path cannot be written, and the user has been told
local Keeper = {}
Keeper.__index = Keeper

local MOST_SPARE_NAMES = 1000

---Opens and locks a file.
---@param name string
---@return ropelab.Keeper?
---@return string? problem
function Keeper.open(name)
  local path = name:find "^/" and name or (host.real_path "." or ".") .. "/" .. name
  local self = { name = name, path = path, created = not host.real_path(path) }
  local problem
  self.descriptor, problem = host.log_open(path)
  if self.descriptor then
    self.copy, problem = host.log_open()
  end
  if self.copy then
    self.initial, problem = host.log_read(self.descriptor)
  end
  return self.initial and setmetatable(self, Keeper), problem
end

---@generic T
---@param result T?
---@param problem? string
---@return T
function Keeper:checked(result, problem)
  if not result then
    status.stop(status.FAILED, "cannot write %s: %s", self.name, problem)
  end
  return result
end

---@return boolean # whether this run has written anything
function Keeper:is_begun()
  return host.log_size(self.copy) > 0
end

---@return string # what the file should hold
function Keeper:text()
  return self:is_begun() and self:checked(host.log_read(self.copy)) or self.initial
end

---Saves text under a new name: beside the file, or else among the temporary files.
---@param suffix string
---@param text string
---@return string path
function Keeper:set_aside(suffix, text)
  local path
  for number = 1, MOST_SPARE_NAMES do
    path = ("%s.%s-%d"):format(self.path, suffix, number)
    if not host.real_path(path) then
      break
    end
  end
  local descriptor = not host.real_path(path) and host.log_open(path)
  if not descriptor then
    path = os.tmpname()
    descriptor = self:checked(host.log_open(path))
  end
  self:checked(host.log_append(descriptor, text))
  host.log_close(descriptor)
  return path
end

---@param template string
---@param ... any
local function warn(template, ...)
  local was_muted = host.mute(false)
  errors.warn("--out: " .. template, ...)
  host.mute(was_muted)
end

---Puts the file back as this run wrote it. What took its place is kept under another name.
function Keeper:restore()
  if not host.log_is_at(self.descriptor, self.path) then
    local descriptor, problem = host.log_open(self.path)
    if not descriptor then
      if not self.adrift then
        warn("%s has gone, and cannot be written (%s); rows are kept in memory", self.name, problem)
      end
      self.adrift = true
      return
    end
    host.log_close(self.descriptor)
    self.descriptor = descriptor
  end
  self.adrift = nil
  local ours, theirs = self:text(), self:checked(host.log_read(self.descriptor))
  if ours == theirs then
    return
  elseif ours:sub(1, #theirs) == theirs then
    warn("%s was removed or cut short during the run, and has been restored", self.name)
  else
    local template =
      "%s was replaced during the run, and has been restored; the other text is in %s"
    warn(template, self.name, self:set_aside("replaced", theirs))
  end
  self:checked(host.log_append(self.descriptor, ours, 0))
  self:checked(host.log_cut(self.descriptor, #ours))
end

---Restores the file if it shows signs of a change, at a cost that does not grow with it.
function Keeper:guard()
  local size = self:is_begun() and host.log_size(self.copy) or #self.initial
  if not host.log_is_at(self.descriptor, self.path) or host.log_size(self.descriptor) ~= size then
    self:restore()
  end
end

---@param text string
---@param offset? integer replaces all from here on; by default, adds to the end
function Keeper:write(text, offset)
  self:guard()
  if not self:is_begun() then
    self:checked(host.log_append(self.copy, self.initial))
  end
  for _, descriptor in ipairs { self.copy, not self.adrift and self.descriptor or nil } do
    self:checked(host.log_append(descriptor, text, offset))
    if offset then
      self:checked(host.log_cut(descriptor, offset + #text))
    end
  end
end

---Leaves the text on disk, or removes a file that this run made and had nothing to put in.
function Keeper:close()
  if self:is_begun() then
    self:restore()
    if self.adrift then
      local template = "cannot write %s, so its rows are in %s"
      status.stop(status.FAILED, template, self.name, self:set_aside("rescued", self:text()))
    end
  elseif self.created and host.log_is_at(self.descriptor, self.path) then
    if host.log_size(self.descriptor) == 0 then
      os.remove(self.path)
    end
  end
end

return Keeper
