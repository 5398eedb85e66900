-- Choosing among the tensors of a file that has names.
local errors = require "ropelab.base.errors"
local validate = require "ropelab.base.validate"

local named = {}

local MAX_NAMES_SHOWN = 8

---@param names string[]
---@return string
local function show_some(names)
  local shown = table.concat(names, ", ", 1, math.min(#names, MAX_NAMES_SHOWN))
  return #names > MAX_NAMES_SHOWN and ("%s and %d more"):format(shown, #names - MAX_NAMES_SHOWN)
    or shown
end

---@param source ropelab.Source
---@param entries { name: string }[]
---@param request ropelab.LoadRequest
---@return { name: string }[]
local function select_wanted(source, entries, request)
  local by_name, chosen = {}, {}
  for _, entry in ipairs(entries) do
    by_name[entry.name] = entry
  end
  local function held()
    return #entries > 0 and show_some(validate.sorted_keys(by_name)) or "none"
  end
  if request.single and not request.names and #entries ~= 1 then
    source:fail("name one tensor, as in %s:NAME; it holds %s", request.path, held())
  end
  for i, name in ipairs(request.names or {}) do
    chosen[i] = by_name[name]
      or source:fail("there is no tensor %s; the file holds %s", validate.show(name), held())
  end
  return request.names and chosen or entries
end

---Reads the tensors that were asked for; else all that ropelab can hold, and warns of the rest.
---@param source ropelab.Source
---@param entries { name: string }[]
---@param request ropelab.LoadRequest
---@param read fun(entry: any): ropelab.Tensor?, string? gives nil and why, for an unsupported one
---@return table<string, ropelab.Tensor>
function named.load(source, entries, request, read)
  local tensors, skipped = {}, {}
  for _, entry in ipairs(select_wanted(source, entries, request)) do
    local tensor, why = read(entry)
    local name = validate.show(entry.name)
    if not tensor and (request.names or request.single) then
      source:fail("tensor %s has %s, which ropelab does not support", name, why)
    end
    tensors[entry.name] = tensor
    skipped[#skipped + 1] = not tensor and ("%s (%s)"):format(name, why) or nil
  end
  if #skipped > 0 then
    errors.warn("%s: skipped unsupported tensors: %s", source.where, show_some(skipped))
  end
  return tensors
end

return named
