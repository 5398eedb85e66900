-- libropelab.so as a guest in another program.
local support = require "support"

local BUILD = [[%s "$SOURCE" -o program -I"$P/include" %s]]

-- Builds a program of this folder, and runs lines of shell beside it.
local function run(compiler, name, libraries, lines)
  if support.sanitized then
    pending "needs a library that is not sanitised"
  elseif support.execute({ "sh", "-c", "command -v " .. compiler }).status ~= 0 then
    pending("needs " .. compiler)
  end
  local env = { P = support.prefix, SOURCE = support.tests .. "/package/" .. name }
  local script = BUILD:format(compiler, libraries)
    .. '\nexport LD_LIBRARY_PATH="$P/lib:$P:$LD_LIBRARY_PATH"\n'
    .. lines
  support.with_folder({}, function(folder)
    local result = support.execute({ "sh", "-ec", script }, { cwd = folder, env = env })
    assert.equal(0, result.status, result.stdout .. result.stderr)
  end)
end

describe("the C library", function()
  for _, case in ipairs {
    { "unload", "stays loaded after dlclose" },
    { "fork_after_use", "works in a child and a grandchild that were forked after it ran" },
    { "fork_after_own_threads", "works in the child of a program that used OpenMP itself" },
    { "load_after_fork", "works when it is first loaded in such a child" },
    { "fork_first", "keeps its threads in the child of a program that had none" },
  } do
    it(case[2], function()
      run("cc", "guest.c", "-fopenmp -ldl", "./program libropelab.so " .. case[1])
    end)
  end

  it("keeps the caller's context, and refuses a GPU to a forked child #cuda", function()
    run("nvcc", "contexts_cuda.c", '-L"$P/lib" -L"$P" -lropelab -lcuda', "./program")
  end)
end)

describe("the executable", function()
  it("leaves a worker its threads", function()
    local code = [[
      rl.randn { 1024, 1024 }
      print(io.open("/proc/self/status"):read("*a"):match "Threads:%s*(%d+)")
    ]]
    local env = support.without_gpu { OMP_NUM_THREADS = "3", ROPELAB_SUPERVISE = "1" }
    assert.is_true(tonumber(support.ropelab({ "-e", code }, { env = env }).stdout) >= 3)
  end)

  it("leaves its GPU current for a script's own calls of CUDA #cuda", function()
    local code = [[
      local ffi = require "ffi"
      ffi.cdef "int cuMemsetD32Async(void *, unsigned, size_t, void *), cuCtxGetCurrent(void **);"
      local driver, context = ffi.load "libcuda.so.1", ffi.new "void *[1]"
      local x = rl.zeros({ 4 }, { dtype = "i32", device = "cuda" })
      assert(driver.cuCtxGetCurrent(context) == 0 and context[0] ~= nil)
      assert(driver.cuMemsetD32Async(x:address(), 7, 4, rl.stream()) == 0)
      print(x:sum())
    ]]
    local result = support.ropelab { "-e", code }
    assert.equal("28\n", result.stdout, result.stderr)
  end)
end)
