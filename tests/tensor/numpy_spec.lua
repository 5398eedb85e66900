-- Every tensor operation against NumPy, on drawn shapes, strides, dtypes and special values.
-- ROPELAB_NUMPY_SEED and ROPELAB_NUMPY_CASES choose other cases, or more of them.
local devices = require "support.devices"
local json = require "ropelab.base.json"
local lfs = require "lfs"
local rl = require "ropelab"
local support = require "support"

local SEED = support.setting("ROPELAB_NUMPY_SEED", 1, 0)
local CASES = support.setting("ROPELAB_NUMPY_CASES", 60, 1)

-- Where a Python is named, a missing package is a failure.
local named = os.getenv "ROPELAB_PYTHON"
local python = named or "python3"

local class = getmetatable(rl.tensor(0, { device = "cpu" }))

-- The methods that compute nothing, or that every case already depends on.
local NOT_DRAWN = " address as_strided fill free get is_contiguous nbytes numel set totable "
local OTHERS = "__add __div __mul __pow __sub __unm cat maximum minimum where"

local function operations()
  local names = {}
  for name in OTHERS:gmatch "%S+" do
    names[#names + 1] = name
  end
  for name in pairs(class.__methods) do
    names[#names + 1] = not NOT_DRAWN:find(" " .. name .. " ") and name or nil
  end
  table.sort(names)
  return names
end

local function build(value, memory)
  if type(value) ~= "table" then
    return value
  elseif value.of then
    return memory:bitcast(value.of):as_strided(value.shape, value.strides, value.offset)
  end
  local built = {}
  for key, inner in pairs(value) do
    built[key] = build(inner, memory)
  end
  return built
end

local function is_negative_zero(tensor)
  local wide = tensor:to { dtype = "f64" }
  return wide:eq(0) * (1 / wide):lt(0)
end

local function check(name, case)
  local args = case.args
  local got = (rl[name] or class[name] or class.__methods[name])(
    args[1],
    args[2] or nil,
    args[3] or nil,
    args[4] or nil
  )
  assert.equal(case.number and "number" or "table", type(got))
  got = case.number and rl.tensor(got, { dtype = "f64", device = case.want.device }) or got
  assert.same({ case.want.dtype, case.want.shape }, { got.dtype, got.shape })
  if got:numel() > 0 then
    assert.close(got, case.want, { atol = case.atol, ulps = case.ulps or 0, equal_nan = true })
    if not case.any_zero and (case.ulps or 0) == 0 then
      assert.close(is_negative_zero(got), is_negative_zero(case.want))
    end
  end
end

describe("NumPy", function()
  local folder

  local function draw_cases()
    if not named and support.execute({ python, "-c", "import numpy" }).status ~= 0 then
      pending "needs NumPy: set ROPELAB_PYTHON=$(scripts/setup-python)"
    end
    folder = os.tmpname()
    assert(os.remove(folder) and lfs.mkdir(folder))
    local script = support.tests .. "/tensor/numpy_cases.py"
    local result = support.execute { python, "-B", script, folder, SEED, CASES }
    assert.equal(0, result.status, result.stderr)
  end

  teardown(function()
    if folder then
      os.execute("rm -rf " .. support.quote(folder))
    end
  end)

  for _, name in ipairs(operations()) do
    for device, title in devices.each("agrees with " .. name) do
      it(title, function()
        if not folder then
          draw_cases()
        end
        local path = folder .. "/" .. name
        local cases = json.decode(support.read(path .. ".json"), name)
        local memory = rl.load(path .. ".npy", { device = device })
        assert.equal(CASES, #cases)
        for index, case in ipairs(cases) do
          local ok, problem = pcall(check, name, build(case, memory))
          if not ok then
            local message = type(problem) == "table" and problem.message or problem
            error(("seed %d, case %d: %s\n%s"):format(SEED, index, json.encode(case), message))
          end
        end
      end)
    end
  end
end)
