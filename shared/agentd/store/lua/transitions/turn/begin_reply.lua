-- The reply of a call that leads has begun, so its followers can read the cache.
transitions.begin_reply = fenced(function(actor)
  Cache.release(actor, true)
end)
