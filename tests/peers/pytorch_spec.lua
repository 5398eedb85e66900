local devices = require "support.devices"
local support = require "support"

local PYTHON = os.getenv "ROPELAB_TORCH_PYTHON" or "python3"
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
  end)
end
