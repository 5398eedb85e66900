local devices = require "support.devices"
local lfs = require "lfs"
local rl = require "ropelab"
local support = require "support"

-- Where a Python is named, a missing package is a failure.
local named = os.getenv "ROPELAB_PYTHON"
local python = named or "python3"

local function run_python(action, folder)
  local result =
    support.execute { python, support.tests .. "/files/interchange.py", action, folder }
  assert.equal(0, result.status, result.stderr)
end

local function skip_without_packages()
  local probe = { python, "-c", "import ml_dtypes, numpy, safetensors" }
  if not named and support.execute(probe).status ~= 0 then
    pending "needs NumPy and safetensors: set ROPELAB_PYTHON=$(scripts/setup-python)"
  end
end

for device, title in devices.each "files shared with NumPy and safetensors" do
  describe(title, function()
    it("load here, and go back with the same bits", function()
      skip_without_packages()
      support.with_folder({}, function(theirs)
        local ours = theirs .. "/ours"
        run_python("write", theirs)
        assert(lfs.mkdir(ours))
        local grid = rl.arange(24):view({ 2, 3, 4 }):totable()
        local all = rl.load(theirs .. "/all.safetensors", { device = device })
        for _, dtype in ipairs { "f16", "bf16", "f32", "f64", "i32", "i64" } do
          assert.same({ dtype, grid }, { all[dtype].dtype, all[dtype]:totable() })
          for _, form in ipairs(dtype == "bf16" and {} or { "plain", "fortran", "big" }) do
            local x = rl.load(("%s/%s.%s.npy"):format(theirs, dtype, form), { device = device })
            assert.same({ dtype, grid }, { x.dtype, x:totable() })
          end
        end

        for name in lfs.dir(theirs) do
          if name:find "%.%a+$" then
            rl.save(ours .. "/" .. name, rl.load(theirs .. "/" .. name, { device = device }))
          end
        end
        rl.save(ours .. "/view.npy", all.f32:transpose(1, 3))
        rl.save(ours .. "/none.safetensors", {})
        run_python("check", ours)
      end)
    end)
  end)
end
