-- How a plan prints.
local format = require "ropelab.tensor.format"
local handle = require "ropelab.tensor.handle"
local validate = require "ropelab.base.validate"

---@param settings table
---@return string
local function show_scaling(settings)
  local parts = { settings.rope_type or settings.type }
  for _, key in ipairs(validate.sorted_keys(settings)) do
    local value = settings[key]
    if key ~= "type" and key ~= "rope_type" then
      parts[#parts + 1] = key
        .. " "
        .. (type(value) == "table" and "(for each pair)" or tostring(value))
    end
  end
  return table.concat(parts, ", ")
end

---@param rope ropelab.Rope
---@param options ropelab.RopeOptions what it was made from
---@param frequency_shape integer[]
---@param notes string[]
---@return string
return function(rope, options, frequency_shape, notes)
  local first, last = rope.rotary_offset + 1, rope.rotary_offset + rope.rotary_dim
  local heading = "rope: channels %d to %d of %d, %s pairing, layout %s"
  local lines = { heading:format(first, last, rope.head_dim, rope.pairing, rope.layout) }
  ---@param label string
  ---@param value any
  local function add(label, value)
    lines[#lines + 1] = value and ("  %-10s %s"):format(label, value) or nil
  end
  local matrix = frequency_shape[2] and ", a matrix " .. handle.show_list(frequency_shape)
  local restart = rope.section_freqs == "restart" and ", frequencies restart in each"
  local xpos = rope.xpos
  add("base", rope.base)
  add("inv_freq", options.inv_freq and "as given" .. (matrix or ""))
  for _, name in ipairs { "freqs", "cos", "sin", "cos_sin" } do
    add(name, options[name] and format.heading(options[name]))
  end
  add("scaling", options.scaling and show_scaling(options.scaling))
  add("seq_len", options.seq_len)
  add("angles", options.angles)
  add("amplitude", rope.amplitude ~= 1 and ("%.7g"):format(rope.amplitude))
  add("xpos", xpos and ("scale_base %s, center %s"):format(xpos.scale_base, xpos.center))
  if rope.sections then
    add(
      "sections",
      handle.show_list(rope.sections) .. ", " .. rope.section_order .. (restart or "")
    )
  end
  for _, note in ipairs(notes) do
    lines[#lines + 1] = "  " .. note
  end
  return table.concat(lines, "\n")
end
