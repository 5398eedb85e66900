-- Results that other projects computed, from the folder that ROPELAB_TEST_DATA names.
local devices = require "support.devices"
local json = require "ropelab.base.json"
local rl = require "ropelab"

local ROOT = os.getenv "ROPELAB_TEST_DATA" or ""

-- Declares a spec for each case and device, with the `it` and `pending` of the spec's own file.
return function(it, pending)
  return function(folder, body)
    if ROOT == "" then
      pending(folder .. " needs ROPELAB_TEST_DATA")
      return
    end
    local path, count = ("%s/%s/"):format(ROOT, folder), 0
    for line in io.lines(path .. "cases.jsonl") do
      local case = json.decode(line, "cases.jsonl")
      count = count + 1
      for device, title in devices.each(case.name) do
        it(title, function()
          local tensors = rl.load(path .. case.name .. ".safetensors", { device = device })
          body(case, tensors, path)
        end)
      end
    end
    assert(count > 0, "no cases in " .. path)
  end
end
