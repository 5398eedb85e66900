-- Fits long cases to an implementation. One that takes only bf16 at head_dim 128 would decline
-- them all, so each is built in the nearest form that the implementation has taken so far.
local cases = require "ropelab.ops.rope.case"
local long = require "ropelab.ops.rope.conform.long"

local forms = {}

local NARROWEST = 8 -- that has room for every option

---@type table<ropelab.ConformSubject, table<string, ropelab.RopeForm>>
local taken = setmetatable({}, { __mode = "k" })
---@type table<table, ropelab.LongCase>
local recipes = setmetatable({}, { __mode = "k" })

---@param list ropelab.RopeCase[] gains the long cases, in the forms that they prefer
---@param with_axes boolean
---@return ropelab.RopeCase[]
function forms.add_long(list, with_axes)
  for _, recipe in ipairs(long(with_axes)) do
    local case = cases.read("long case", recipe.build(recipe.form))
    list[#list + 1], recipes[case] = case, recipe
  end
  return list
end

---@param subject ropelab.ConformSubject
---@param scene ropelab.Scene one that the implementation took
function forms.note(subject, scene)
  local rope, dtype = scene.rope, scene.case.dtype
  if rope.head_dim >= NARROWEST and rope.head_dim % 2 == 0 and rope.pairing ~= "section_half" then
    taken[subject] = taken[subject] or {}
    taken[subject][table.concat({ rope.layout, dtype, rope.pairing, rope.head_dim }, " ")] =
      { layout = rope.layout, dtype = dtype, pairing = rope.pairing, head_dim = rope.head_dim }
  end
end

---@param form ropelab.RopeForm
---@param wanted ropelab.RopeForm
---@return number
local function distance(form, wanted)
  return 4 * math.abs(form.head_dim - wanted.head_dim)
    + (form.dtype == wanted.dtype and 0 or 2)
    + (form.pairing == wanted.pairing and 0 or 1)
end

---Rebuilds a long case in place, and leaves any other alone.
---@param case ropelab.RopeCase
---@param subject ropelab.ConformSubject
function forms.fit(case, subject)
  local recipe, nearest, least, first = recipes[case], nil, math.huge, ""
  for key, form in pairs(recipe and taken[subject] or {}) do
    local far = form.layout == recipe.form.layout and distance(form, recipe.form) or math.huge
    if far < least or far == least and key < first then
      nearest, least, first = form, far, key
    end
  end
  if nearest and least > 0 then
    for key, value in pairs(cases.read("long case", recipe.build(nearest))) do
      case[key] = value
    end
  end
end

return forms
