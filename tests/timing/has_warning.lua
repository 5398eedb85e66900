-- Whether a timing or a row carries the warning of that name.
return function(timing, name)
  return ("\n" .. table.concat(timing.warnings, "\n")):find("\n" .. name .. ": ", 1, true) ~= nil
end
