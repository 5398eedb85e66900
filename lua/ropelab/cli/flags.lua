-- The options that every command takes. Each has a value, and is applied in this order.
local settings = require "ropelab.settings"
local status = require "ropelab.cli.status"
local validate = require "ropelab.validate"

---@class ropelab.Flag
---@field name string without the dashes
---@field value string the value's name in the help
---@field help string
---@field variable? string the environment variable that stands in for the flag
---@field repeats? boolean every use counts, not just the last
---@field apply fun(text: string, origin: string) `origin` is the flag or the variable

---@param text string
---@return number|string|boolean
local function convert(text)
  if text == "true" or text == "false" then
    return text == "true"
  end
  local number = tonumber(text)
  return number and number * 0 == 0 and number or text
end

---@param text string
local function add_override(text)
  local name, list = text:match "^([%a_][%w_]*)=(.*)$"
  if not name then
    status.stop(status.USAGE, '--set must be NAME=V1,V2, got "%s"', text)
  end
  local values = {}
  for item in (list .. ","):gmatch "%s*(.-)%s*," do
    if item == "" then
      status.stop(status.USAGE, '--set %s has an empty value in "%s"', name, text)
    end
    values[#values + 1] = convert(item)
  end
  table.insert(settings.overrides, { name = name, values = values })
end

---@param name string
local function choose_format(name)
  local formats = require("ropelab.report").formats
  if not formats[name] then
    status.stop(status.USAGE, 'unknown --format "%s"; %s', name, validate.suggest(name, formats))
  end
  settings.format = name
end

---@param name string
---@param origin string
local function choose_device(name, origin)
  if name ~= "cpu" and name ~= "cuda" and not name:find "^cuda:%d+$" then
    status.stop(status.USAGE, '%s must be cpu, cuda or cuda:N, got "%s"', origin, name)
  end
  local ok, problem = pcall(require("ropelab.device").set_default, name)
  if not ok then
    status.stop(status.FAILED, "%s: %s", origin, tostring(problem))
  end
end

---@type ropelab.Flag[]
return {
  {
    name = "set",
    value = "NAME=V1,V2",
    help = "Replace the values of a sweep's parameter. May be repeated.",
    repeats = true,
    apply = add_override,
  },
  { name = "format", value = "FORMAT", help = "How results are printed.", apply = choose_format },
  {
    name = "device",
    value = "DEVICE",
    help = "The default device: cpu, cuda or cuda:N. Also ROPELAB_DEVICE.",
    variable = "ROPELAB_DEVICE",
    apply = choose_device,
  },
}
