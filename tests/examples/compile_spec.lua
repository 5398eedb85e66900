local declared = require "ropelab.kernel.declared"
local helpers = require "kernel.helpers"
local lfs = require "lfs"
local manual = require "support.manual"
local rl = require "ropelab"
local support = require "support"

local FOLDER = support.scripts .. "/kernels/"

describe("the CUDA of every example", function()
  if not helpers.has_compiler then
    pending "compiles, but this build has no CUDA"
    return
  end

  for name in lfs.dir(FOLDER) do
    local kernels = name:find "%.cu$" and declared.kernels { support.read(FOLDER .. name) }
    -- Other specs compile each kernel that they know of. This one finds a file that is new.
    if kernels and name ~= "matmul_cublas.cu" then
      it("compiles in " .. name, function()
        local last = kernels[#kernels]
        local instance = last.name .. (last.template and "<float>" or "")
        local info = rl.kernel({ file = FOLDER .. name, name = instance, arch = 90 }):info()
        assert.equal("nvrtc", info.compiler)
      end)
    end
  end

  it("compiles in the reference pages", function()
    local function source_in(page)
      return manual.script("docs/reference/" .. page, "lua", 1):match "%[%[(.*)%]%]"
    end
    local defines = { BLOCK = 256 }
    local scale = helpers.compile(source_in "kernels.md", "scale<float>", { defines = defines })
    assert.equal(32, scale:info().store_bits)
    local library = rl.library { source = source_in "launchers.md", arch = 90 }
    assert.equal("twice(f32* y, f32* x, i32 n)", library:signature "twice")
  end)

  it("builds in matmul_cublas.cu", function()
    local file = FOLDER .. "matmul_cublas.cu"
    local library = rl.library { file = file, libraries = { "cublas" }, arch = 90 }
    for dtype, ctype in pairs { f32 = "float", f16 = "half", bf16 = "__nv_bfloat16" } do
      local shown = library:signature(("matmul_cublas<%s>"):format(ctype))
      assert.matches(("(%s* a, %s* b, %s* c, i32 m"):format(dtype, dtype, dtype), shown, 1, true)
    end
  end)
end)
