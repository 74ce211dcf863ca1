-- An MCP server that the actor needs is down. It is blocked until the run is resumed.
--   args: reason
--   events: actor_wait
transitions.await_mcp_server = fenced(function(actor, args)
  return Actor.block(actor, { waiting_for = 'mcp', detail = args.reason })
end)
