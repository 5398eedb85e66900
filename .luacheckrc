std = "luajit"
max_line_length = 100
self = false -- a method need not use self
files["tests"] = { std = "+busted" }
