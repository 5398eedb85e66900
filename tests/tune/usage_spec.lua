local helpers = require "kernel.helpers"
local rl = require "ropelab"
local support = require "support"

local SOURCE = [[
__global__ void hold(float *x) {
  float kept[COUNT];
  _Pragma("unroll") for (int i = 0; i < COUNT; i++) kept[i] = ((volatile float *)x)[i];
  _Pragma("unroll") for (int i = 0; i < COUNT; i++) ((volatile float *)x)[i] = kept[COUNT - 1 - i];
}]]

local function compile(count)
  local options = { source = SOURCE, name = "hold", arch = 90, options = { "--maxrregcount=32" } }
  options.defines = { COUNT = count }
  return rl.kernel(options)
end

describe("a tuning's registers and spills", function()
  if not helpers.has_compiler then
    pending "need a build with CUDA"
    return
  end

  local function tune(case)
    return rl.tune { space = { count = { 2, 64 } }, case = case, device = "cpu", budget_us = 100 }
  end

  it("are in the rows, the winners, the file and every format", function()
    local tuned = tune(function(_, candidate)
      compile(candidate.count)
      return { impls = { idle = function() end } }
    end)
    local small, large = compile(2):info(), compile(64):info()
    assert.is_true(small.spill_bytes == 0 and large.spill_bytes > 0)
    for _, rows in ipairs { tuned.rows, tuned.sweeps[2].rows, tuned.best } do
      for _, row in ipairs(rows) do
        local candidate = row.candidate or row.params.candidate
        local info = (candidate and candidate.count == 2 or row.impl == "count=2") and small
          or large
        assert.same({ info.registers, info.spill_bytes }, { row.registers, row.spill_bytes })
      end
    end
    support.with_folder({}, function(folder)
      tuned:save(folder .. "/saved")
      for format, template in pairs {
        table = " %d +%d\n",
        markdown = "| %d | %d |",
        html = ">%d</td><td[^>]*>%d<",
        csv = ",%d,%d\n",
        json = '"registers":%d,"spill_bytes":%d',
        svg = "%d regs, %d spill B",
        plot = "%d regs, %d spill B",
      } do
        rl.load_results(folder .. "/saved"):print { format = format, file = folder .. "/report" }
        local pattern = template:format(large.registers, large.spill_bytes)
        assert.matches(pattern, support.read(folder .. "/report"))
      end
    end)
  end)

  it(
    "are those of the kernels that the implementation launches, wherever they were made",
    function()
      local kernels = { [2] = compile(2), [64] = compile(64) }
      local function launch(kernel) -- it is refused, with or without a GPU
        pcall(kernel.launch, kernel, {})
      end
      local tuned = tune(function(_, candidate)
        launch(compile(64))
        return {
          impls = {
            run = function()
              launch(kernels[candidate.count])
            end,
          },
          check = function()
            launch(kernels[64])
            return true
          end,
        }
      end)
      assert.equal(kernels[2]:info().registers, tuned.rows[1].registers)
      assert.equal(kernels[64]:info().spill_bytes, tuned.rows[2].spill_bytes)
    end
  )
end)
