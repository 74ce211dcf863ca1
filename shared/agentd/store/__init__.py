"""All state, in Redis. Every change is one of the Lua transitions in `lua/`."""
