-- A thread of a client says that the client lives, although its event loop is blocked and renews
-- nothing. For a while, it keeps its claims and the calls of its own runs.
--   args: server (the client's name)
function transitions.excuse_function_server(args)
  Functions.excuse(args.server)
end
