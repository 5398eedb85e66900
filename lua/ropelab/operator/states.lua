-- What implementations have prepared, kept for each kind of problem.
local handle = require "ropelab.tensor.handle"

---By implementation; the latest used comes first. Its owner holds it, and it goes with its owner: a
---table with weak keys would keep for ever any owner that its own state refers to.
---@alias ropelab.States table<string, { definition: table, recent: { kind: table, state: any }[] }>

local states = {}

-- A decoding loop makes a new problem at every step.
local MAX_STATES = 256
-- Tables nested deeper than this in a config compare by identity, so a cycle ends.
local MAX_DEPTH = 6

---@param value any
---@return boolean
local function is_plain_table(value)
  return type(value) == "table" and not getmetatable(value)
end

-- Marks what a kind keeps of a tensor. The timer passes copies, which must count as the same.
local OUTLINE = {}

---@param value any
---@param depth integer
---@return any
local function kind_of(value, depth)
  if handle.is_tensor(value) then
    local outline = { shape = value.shape, dtype = value.dtype, device = value.device }
    return setmetatable(outline, OUTLINE)
  elseif not is_plain_table(value) or depth > MAX_DEPTH then
    return value
  end
  local kind = {}
  for key, inner in pairs(value) do
    kind[key] = kind_of(inner, depth + 1)
  end
  return kind
end

---@param tensor ropelab.Tensor
---@param outline table
---@return boolean
local function has_outline(tensor, outline)
  local view = handle.of("prepare", "a tensor in config", tensor)
  for dim, size in ipairs(outline.shape) do
    if view.shape[dim - 1] ~= size then
      return false
    end
  end
  return view.ndim == #outline.shape
    and tensor.dtype == outline.dtype
    and tensor.device == outline.device
end

---Whether a problem, or a part of one, is of a kind.
---@param value any
---@param kind any
---@return boolean
local function is_of_kind(value, kind)
  if value == kind then
    return true
  elseif getmetatable(kind) == OUTLINE then
    return handle.is_tensor(value) and has_outline(value, kind)
  elseif not is_plain_table(kind) or not is_plain_table(value) then
    return value ~= value and kind ~= kind
  end
  for key, inner in pairs(kind) do
    if value[key] ~= inner and not is_of_kind(value[key], inner) then
      return false
    end
  end
  for key in pairs(value) do
    if kind[key] == nil then
      return false
    end
  end
  return true
end

---The state for a problem. At the first of its kind, `prepare` runs.
---@param kept ropelab.States
---@param impl ropelab.Impl a registered one
---@param problem table
---@param prepare fun(impl: ropelab.Impl, problem: table, context: any): any
---@param context? any
---@return any
function states.get(kept, impl, problem, prepare, context)
  local definition = assert(impl.definition)
  if not kept[impl.name] or kept[impl.name].definition ~= definition then
    kept[impl.name] = { definition = definition, recent = {} }
  end
  local recent = kept[impl.name].recent
  for i, entry in ipairs(recent) do
    if is_of_kind(problem, entry.kind) then
      if i > 1 then
        table.insert(recent, 1, table.remove(recent, i))
      end
      return entry.state
    end
  end
  local kind = kind_of(problem, 0)
  local state = prepare(impl, problem, context)
  table.insert(recent, 1, { kind = kind, state = state })
  recent[MAX_STATES + 1] = nil
  return state
end

return states
