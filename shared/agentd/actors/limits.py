"""The stated limits. Past them, input gets a quick refusal."""

MAX_BYTES = 4 * 1024 * 1024  # of a file, an input or a payload
MAX_GATHERED = 8 * MAX_BYTES  # of the results of one for_each together
MAX_ACTORS = 50_000
MAX_OVERLAPPING_CALLS = 32  # of one reply; the others wait their turn
MAX_NESTING = 10  # of workflows
MAX_DOLLARS = 1_000_000  # keeps nano-dollars within the 53 bits that Lua counts exactly

TOO_LARGE = "larger than the limit of 4 MB"
