-- A sweep's progress bar, on standard error where that is a terminal.
local host = require "ropelab.host"
local text = require "ropelab.report.text"

local progress = {}

local STANDARD_ERROR = 2
local CLEAR_LINE = "\r\27[K"
local BAR_WIDTH, NAME_WIDTH = 20, 20
local REDRAW_S = 0.1

---@class ropelab.Progress
---@field name string
---@field total integer
---@field first? { done: integer, at: number } where this process began to work
---@field drawn_at number
local Progress = {}
Progress.__index = Progress

---@return boolean
local function is_watched()
  return host.is_terminal(STANDARD_ERROR) and os.getenv "TERM" ~= "dumb"
end

---@param seconds number
---@return string
local function duration(seconds)
  local whole = math.ceil(seconds)
  local hours, minutes = math.floor(whole / 3600), math.floor(whole / 60) % 60
  return hours > 0 and ("%d h %d min"):format(hours, minutes)
    or minutes > 0 and ("%d min %d s"):format(minutes, whole % 60)
    or ("%d s"):format(whole)
end

---@param done integer the points that are finished
---@param budget_s? number the time after which it will stop in any case
function Progress:show(done, budget_s)
  local now = host.seconds()
  if now - self.drawn_at < REDRAW_S or not is_watched() then
    return
  end
  -- Points that were taken from a file or the journal say nothing of the pace.
  local first = self.first or { done = done, at = now }
  self.first, self.drawn_at = first, now
  local filled = math.floor(BAR_WIDTH * done / self.total)
  local bar = ("#"):rep(filled) .. ("-"):rep(BAR_WIDTH - filled)
  local line = ("%s [%s] %d/%d"):format(self.name, bar, done, self.total)
  if done > first.done then
    local pace = (now - first.at) / (done - first.done)
    local left_s = math.min(pace * (self.total - done), math.max(0, budget_s or math.huge))
    line = ("%s, %s left"):format(line, duration(left_s))
  end
  io.stderr:write(CLEAR_LINE .. line .. " ")
end

---@param name string
---@param total integer
---@return ropelab.Progress
function progress.new(name, total)
  -- The line must not wrap, or it could not be redrawn.
  local self = { name = text.shorten(name, NAME_WIDTH), total = total, drawn_at = -math.huge }
  return setmetatable(self, Progress)
end

---Takes the bar off the screen, to make way for other output.
function progress.clear()
  if is_watched() then
    io.stderr:write(CLEAR_LINE)
  end
end

return progress
