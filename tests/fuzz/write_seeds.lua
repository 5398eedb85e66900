-- Usage: ropelab write_seeds.lua FOLDER
local readers = dofile(arg[0]:match "^(.-)[^/]*$" .. "readers.lua")

for i, seed in ipairs(readers.seeds()) do
  local file = assert(io.open(("%s/seed-%d"):format(arg[1], i), "wb"))
  assert(file:write(seed))
  assert(file:close())
end
