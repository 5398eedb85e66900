-- The devices that specs run on.
local devices = {}

local LABELS = { cpu = "on the CPU", cuda = "on a GPU #cuda" }
local AFTER = { cpu = "cuda" }

-- Iterates over each device, with a title for its `describe` block that carries the tag it needs.
function devices.each(title)
  return function(_, previous)
    local device = previous == nil and "cpu" or AFTER[previous]
    return device, device and title .. " " .. LABELS[device]
  end
end

return devices
