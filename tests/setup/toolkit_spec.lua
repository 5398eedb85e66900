-- Finding, fetching and refusing a CUDA Toolkit, with a mock driver and mock installers.
local device = require "ropelab.base.device"
local support = require "support"
local tools = require "ropelab.kernel.tools"

local RUNTIME = math.floor(device.cuda().runtime_version / 1000)

-- `toolkit ROOT FOLDER VERSION` makes the files by which the build knows a Toolkit.
local PRELUDE = [[
toolkit() {
  mkdir -p "$1/bin" "$1/$2/include/nv" "$1/$2/include/nvtx3" "$1/$2/lib"
  printf '#!/bin/sh\necho release %s\n' "$3" >"$1/bin/nvcc"
  chmod +x "$1/bin/nvcc"
  (cd "$1/$2" && touch include/nvrtc.h include/cuda_fp16.h include/nv/target \
    include/nvtx3/nvToolsExt.h lib/libcudart_static.a)
}
driver() {
  cc -shared -fPIC "$TESTS/setup/mock_driver.c" -o libcuda.so.1
  export MOCK_DRIVER_VERSION=$1 LD_LIBRARY_PATH=$PWD:$LD_LIBRARY_PATH
}
]]

local function shell(text, env)
  local clean = { TESTS = support.tests, SCRIPTS = support.scripts, ROPELAB = support.binary }
  for name in ("CUDA_HOME CUDA_PATH CUDACXX VIRTUAL_ENV CONDA_PREFIX ROPELAB_CUDA"):gmatch "%S+" do
    clean[name] = false
  end
  for name, value in pairs(env or {}) do
    clean[name] = value
  end
  return support.with_folder({}, function(folder)
    return support.execute({ "bash", "-ec", PRELUDE .. text }, { cwd = folder, env = clean })
  end)
end

local function needs(program)
  if support.execute({ "sh", "-c", "command -v " .. program }).status ~= 0 then
    pending("needs " .. program)
  end
end

local function assert_has(text, part)
  assert.truthy(text:gsub("%s+", " "):find(part, 1, true), text)
end

describe("set-up", function()
  -- A copy of the scripts that sees no Toolkit, no conda and no pip but the spec's own.
  local SANDBOX = [[
    mkdir -p scripts/cmake bin
    cp "$SCRIPTS"/{common.sh,unpack.sh,setup,setup-cuda} scripts
    cp "$SCRIPTS"/cmake/driver_probe.c scripts/cmake
    sed "s#/usr/local/cuda#$PWD/absent#" "$SCRIPTS"/cmake/toolkit.cmake >scripts/cmake/toolkit.cmake
    for name in bash env cmake cc as ld dirname readlink realpath mktemp mkdir rm mv flock \
      touch chmod; do
      ln -s "$(command -v $name)" bin
    done
    export -f toolkit
    export PATH=$PWD/bin ROPELAB_TOOLS=$PWD/tools
    program() { printf '#!/usr/bin/env bash\n%s\n' "$2" >bin/$1; chmod +x bin/$1; }
    conda() {
      program micromamba 'echo "conda $*" >&2; mkdir -p $5/conda-meta; toolkit $5 targets/any 12'
    }
    pip() {
      program python3 'test $3 = install || exit 0; echo "pip $*" >&2
        toolkit $ROPELAB_TOOLS/cuda.partial/nvidia/cu13 . 13'
    }
    chosen() { cmake -P scripts/cmake/toolkit.cmake; }
  ]]

  local function run(text, status)
    needs "cmake"
    needs "cc"
    if not require("ropelab.host").real_path(support.scripts .. "/setup") then
      pending "needs the source tree"
    elseif support.sanitized then
      pending "runs nothing that is sanitised"
    end
    local result = shell(SANDBOX .. text)
    assert.equal(status or 0, result.status, result.stderr)
    return result
  end

  it("fetches nothing without a driver, with a Toolkit, or when told not to", function()
    local result = run [[
      pip; conda
      driver 0; scripts/setup-cuda
      driver 13000; ROPELAB_CUDA=off scripts/setup-cuda
      toolkit own . 12; CUDA_HOME=$PWD/own scripts/setup-cuda
      test ! -e tools
    ]]
    assert.equal("", result.stderr)
  end)

  it("fetches CUDA 13.0 from PyPI once, and the build takes it", function()
    local result = run "pip; driver 13020; scripts/setup-cuda; scripts/setup-cuda; chosen"
    assert.equal(1, support.count(result.stderr, "fetching CUDA 13.0's .- from PyPI"))
    assert_has(result.stderr, "nvidia-cuda-nvcc==13.0.*")
    assert_has(result.stdout, "/tools/cuda/nvidia/cu13/bin/nvcc")
  end)

  it("fetches CUDA 12 from conda-forge for a driver of that age", function()
    local result = run "pip; conda; driver 12020; scripts/setup-cuda; chosen"
    assert_has(result.stderr, "cuda-version=12.9")
    assert_has(result.stdout, "/tools/cuda/bin/nvcc")
  end)

  it("fetches with no driver when CUDA is asked for", function()
    assert_has(run("pip; driver 0; ROPELAB_CUDA=ON scripts/setup-cuda").stderr, "fetching")
  end)

  for version, advice in pairs { [11080] = "driver 525 or later", [12040] = "Put micromamba" } do
    it("warns on every run that it has no compiler for driver " .. version, function()
      local start = ("pip; driver %d; "):format(version)
      local result = run(start .. "scripts/setup-cuda; scripts/setup-cuda")
      assert.equal(2, support.count(result.stderr, "warning: building for the CPU only"))
      assert_has(run(start .. "ROPELAB_CUDA=ON scripts/setup-cuda", 1).stderr, advice)
    end)
  end

  it("stops when a fetch fails, and leaves no part behind", function()
    local result = run [[
      program micromamba 'toolkit $5 . 13; exit 1'; driver 13000
      if scripts/setup-cuda || test -e tools/cuda; then exit 1; fi
    ]]
    assert_has(result.stderr, "could not fetch CUDA 13.0")
  end)

  it("passes over an old compiler and an unusable CUDA_HOME, with a warning", function()
    local result = run [[
      toolkit old . 11; toolkit venv/lib/python3.12/site-packages/nvidia/cu13 . 13
      PATH=$PATH:$PWD/old/bin CUDA_HOME=$PWD/old VIRTUAL_ENV=$PWD/venv chosen
    ]]
    assert_has(result.stderr, "CUDA_HOME is ignored")
    assert_has(result.stderr, "is not from CUDA 12 or later")
    assert_has(result.stdout, "/site-packages/nvidia/cu13/bin/nvcc")
  end)

  it("names the part that a conda environment lacks", function()
    local text = [[
      toolkit env targets/any 13; mkdir env/conda-meta; rm env/targets/any/include/nvrtc.h
      CONDA_PREFIX=$PWD/env chosen
    ]]
    assert_has(run(text, 1).stderr, "lacks include/nvrtc.h")
  end)

  it("says what is missing on a system without apt", function()
    local result = run("scripts/setup", 1)
    assert_has(result.stderr, "missing: c++ ninja.")
    assert_has(result.stderr, "the Python wheel and the release archive")
  end)
end)

describe("a build with CUDA", function()
  local function run(text, env)
    if RUNTIME == 0 then
      pending "needs a build with CUDA"
    end
    local result = shell(text, env)
    assert.equal(0, result.status, result.stderr)
    return result
  end

  local function on_driver(version, flags)
    needs "cc"
    if support.sanitized then
      pending "a driver and AddressSanitizer do not mix"
    end
    local code = "rl.zeros { 1 } rl.zeros { 1 } print(rl.default_device())"
    local text = ("driver %d; $ROPELAB %s -e '%s'"):format(version, flags or "", code)
    local env =
      { CUDA_VISIBLE_DEVICES = false, ROPELAB_DEVICE = false, ROPELAB_REQUIRE_CUDA = false }
    local result = run(text, env)
    assert.equal("cpu\n", result.stdout)
    return result.stderr
  end

  it("warns once in a run that the driver is too old", function()
    local stderr = on_driver(RUNTIME * 1000 - 920)
    assert.equal(1, support.count(stderr, "warning"), stderr)
    assert_has(stderr, ("only CUDA %d and this build needs CUDA %d"):format(RUNTIME - 1, RUNTIME))
  end)

  it("is quiet when the CPU was chosen, or the driver is new enough", function()
    assert.equal("", on_driver(RUNTIME * 1000 - 920, "--device cpu"))
    assert.equal("", on_driver(RUNTIME * 1000))
  end)

  -- Lays the real Toolkit's files out anew, and compiles with them.
  local function compile_in(home, headers, libraries)
    local toolkit = RUNTIME > 0 and tools.toolkit "spec" or { include_dirs = {}, identity = "" }
    return run(
      [[
        mkdir -p "root/$LIBRARIES" "$(dirname "root/$HEADERS")"
        ln -s "$INCLUDE" "root/$HEADERS"
        for file in "$(dirname "$NVRTC")"/libnvrtc*.so.*; do ln -s "$file" "root/$LIBRARIES"; done
        CUDA_HOME=$PWD/$HOME_NAME ROPELAB_CACHE=$PWD/cache "$ROPELAB" -e '
          for _, name in ipairs { "a", "b" } do
            local source = "#include <cuda_fp16.h>\n__global__ void %s(half *x) { *x = 1; }"
            rl.kernel { source = source:format(name), name = name, arch = 90, compiler = "nvrtc" }
          end
          print(require("ropelab.kernel.tools").toolkit("spec").include_dirs[1])'
      ]],
      {
        HOME_NAME = home,
        HEADERS = headers,
        LIBRARIES = libraries,
        INCLUDE = toolkit.include_dirs[1],
        NVRTC = toolkit.identity:match "^%d+ (.*) %d+ %d+$",
      }
    )
  end

  local target = (jit.arch == "arm64" and "sbsa" or "x86_64") .. "-linux"
  for name, layout in pairs {
    conda = { "targets/" .. target .. "/include", "lib" },
    ["pip's CUDA 13"] = { "include", "lib" },
    ["pip's CUDA 12"] = { "cuda_runtime/include", "cuda_nvrtc/lib" },
  } do
    it("compiles kernels in the layout of " .. name, function()
      local result = compile_in("root", unpack(layout))
      assert.equal("", result.stderr)
      assert_has(result.stdout, "/root/" .. layout[1])
    end)
  end

  it("warns once of a CUDA_HOME that it cannot use", function()
    local result = compile_in("root/include", "include", "lib")
    assert.equal(1, support.count(result.stderr, "CUDA_HOME is ignored"), result.stderr)
  end)
end)
