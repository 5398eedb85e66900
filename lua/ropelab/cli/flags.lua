-- The host's options, as opposed to a script's or a command's. They are applied in this order.
local read_shard = require "ropelab.cli.shard"
local settings = require "ropelab.base.settings"
local status = require "ropelab.base.status"
local validate = require "ropelab.base.validate"

---@class ropelab.Flag
---@field name string without the dashes
---@field value? string the value's name in the help; absent for a switch
---@field help string
---@field variable? string the environment variable that stands in for the flag
---@field repeats? boolean every use counts, not just the last
---@field for_sweeps? boolean it is an error where no sweep runs
---@field uses_device? boolean it may start CUDA, so it waits for the process that does the work
---@field apply? fun(text: string, origin: string) `origin` is the flag or the variable

---@param text string
---@return number|string|boolean|table
local function convert(text)
  if text == "true" or text == "false" then
    return text == "true"
  elseif text:find "^%[[-%d.;%s]+%]$" then
    local numbers = {}
    for item in text:gmatch "[^][%s;]+" do
      numbers[#numbers + 1] = convert(item)
    end
    return numbers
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
  list = list:gsub("%[[-%d.,%s]+%]", function(numbers) -- its commas do not part values
    return (numbers:gsub(",", ";"))
  end)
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
  local ok, problem = pcall(require("ropelab.base.device").set_default, name)
  if not ok then
    status.stop(status.FAILED, "%s: %s", origin, tostring(problem))
  end
end

---@param path string
local function choose_out(path)
  if path == "" or path:find "^%-" then
    status.stop(status.USAGE, '--out needs the name of a file, got "%s"', path)
  end
  settings.out = path
end

---@param text string
local function choose_timeout(text)
  local seconds = convert(text)
  if type(seconds) ~= "number" or seconds <= 0 then
    status.stop(status.USAGE, '--timeout must be a positive number of seconds, got "%s"', text)
  end
  settings.timeout_s = seconds --[[@as number]]
end

---@type ropelab.Flag[]
return {
  {
    name = "set",
    value = "NAME=V1,V2",
    help = "Replace the values of a sweep's parameter. May be repeated.",
    repeats = true,
    for_sweeps = true,
    apply = add_override,
  },
  { name = "format", value = "FORMAT", help = "How results are printed.", apply = choose_format },
  {
    name = "out",
    value = "FILE.jsonl",
    help = "Save a sweep's rows as they finish.",
    for_sweeps = true,
    apply = choose_out,
  },
  {
    name = "resume",
    help = "Skip the points that the --out file already has.",
    for_sweeps = true,
    apply = function()
      settings.resume = true
    end,
  },
  {
    name = "shard",
    value = "I/N|slurm",
    help = "Run only share I of N, or this task's in a job array.",
    for_sweeps = true,
    apply = function(text)
      settings.shard = read_shard(text)
    end,
  },
  {
    name = "timeout",
    value = "SECONDS",
    help = "Give up on a point after this long.",
    for_sweeps = true,
    apply = choose_timeout,
  },
  {
    name = "dry-run",
    help = "List a sweep's points without running them.",
    for_sweeps = true,
    apply = function()
      settings.dry_run = true
    end,
  },
  { name = "watch", help = "Run the script again whenever it, or code that it read, is saved." },
  {
    name = "device",
    value = "DEVICE",
    help = "The default device: cpu, cuda or cuda:N. Also ROPELAB_DEVICE.",
    variable = "ROPELAB_DEVICE",
    uses_device = true,
    apply = choose_device,
  },
}
