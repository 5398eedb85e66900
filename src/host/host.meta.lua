---@meta ropelab.host
-- The types of the module that the C files in this folder define.
-- luacheck: no unused args

---@class ropelab.host
---@field version string
---@field executable string its absolute path
local host = {}

---@return table<string, string> # the text of each embedded module, by name
function host.sources() end

---@param path string
---@return string? # the absolute path without links; nil if nothing is there
function host.real_path(path) end

---@param descriptor integer
---@return boolean
function host.is_terminal(descriptor) end

---Sets what Ctrl-C calls, again and again until the next `on_interrupt`.
---@param handler? fun() with nil, Ctrl-C ends the process
function host.on_interrupt(handler) end

---@return boolean # whether Ctrl-C was pressed since the handler was set
function host.interrupted() end

---@param prompt string
---@return string|false|nil # nil at the end of input; false after Ctrl-C
function host.edit_line(prompt) end

---@param line string
---@return boolean
function host.add_history(line) end

---@param path string
---@return boolean
function host.load_history(path) end

---@param path string
---@return boolean
function host.save_history(path) end

return host
