local devices = require "support.devices"
local dtype = require "ropelab.base.dtype"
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
        local all = rl.load(theirs .. "/all.safetensors", { device = device })
        for name, traits in pairs(dtype.TRAITS) do
          local grid = rl.arange(24):view({ 2, 3, 4 }):to({ dtype = name }):totable()
          assert.same({ name, grid }, { all[name].dtype, all[name]:totable() })
          for _, form in ipairs(traits.npy and { "plain", "fortran", "big" } or {}) do
            local x = rl.load(("%s/%s.%s.npy"):format(theirs, name, form), { device = device })
            assert.same({ name, grid }, { x.dtype, x:totable() })
          end
        end
        for _, name in ipairs { "f8e4m3", "f8e5m2", "u8", "i8" } do
          local values = all["codes_" .. name]:to { dtype = "f64" }
          local exactly = { atol = 0, rtol = 0, equal_nan = true }
          assert.is_true(rl.compare(values, all["values_" .. name], exactly).ok, name)
        end

        local turns = { { { 0, 0 }, { 1, -2 }, { 2, -4 } }, { { 3, -6 }, { 4, -8 }, { 5, -10 } } }
        local options = { device = device, complex = true }
        assert.same(turns, rl.load(theirs .. "/archives/complex.safetensors:c8", options):totable())
        for _, archive in ipairs { "stored", "deflated" } do
          local arrays = rl.load(("%s/archives/%s.npz"):format(theirs, archive), options)
          assert.same({ turns, turns }, { arrays.c8:totable(), arrays.c16:totable() })
          for _, form in ipairs { "plain", "fortran", "big" } do
            assert.same(all.f16:totable(), arrays[("f16.%s.npy"):format(form)]:totable())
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
