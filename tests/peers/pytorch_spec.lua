local devices = require "support.devices"
local rl = require "ropelab"
local support = require "support"

local PYTHON = os.getenv "ROPELAB_TORCH_PYTHON" or "python3"
local BENCHMARK = support.scripts .. "/peers/benchmark.py"
local PROBES = {
  cpu = "import torch",
  cuda = "import sys, torch; sys.exit(not torch.cuda.is_available())",
}

local function python(...)
  return support.execute { PYTHON, "-B", ... }
end

for device, title in devices.each "PyTorch" do
  describe(title, function()
    local usable
    local function skip_without_pytorch()
      if support.sanitized then
        pending "Python cannot load a sanitised library"
      elseif usable == nil then
        usable = os.getenv "ROPELAB_TORCH_PYTHON" or python("-c", PROBES[device]).status == 0
      end
      if not usable then
        pending "needs PyTorch: set ROPELAB_TORCH_PYTHON to a Python that has it"
      end
    end

    it("gets eager's values and gradients from the binding", function()
      skip_without_pytorch()
      local run = python(support.tests .. "/peers/binding_check.py", support.prefix, device)
      assert.equal(0, run.status, run.stderr)
    end)

    it("has peers that are wrong, absent or broken marked so", function()
      skip_without_pytorch()
      local run = python(support.tests .. "/peers/race_check.py", device)
      assert.equal(0, run.status, run.stderr)
    end)

    it("runs the benchmark, whose file `report` reads", function()
      skip_without_pytorch()
      support.with_folder({}, function(folder)
        local path = folder .. "/peers.jsonl"
        local words =
          { BENCHMARK, support.prefix, "--device", device, "--out", path, "--samples=1" }
        words[#words + 1], words[#words + 2] = "--peers=eager", "--rows=one_head,tokens_32"
        local run = python(unpack(words))
        assert.equal(0, run.status, run.stdout .. run.stderr)
        assert.matches("in place, ids | [%d.]+ |.* | eager | [%d.]+ |", run.stdout)

        local timed = {}
        for _, row in ipairs(rl.load_results(path).rows) do
          if row.params.row == "one_head" and row.status == "ok" then
            timed[#timed + 1] = row.impl
          end
        end
        assert.same({ "ropelab", "copy", "eager" }, timed)
        local report = support.ropelab { "report", path }
        assert.equal(0, report.status, report.stderr)
        assert.matches("tokens_32", report.stdout)
      end)
    end)
  end)
end
