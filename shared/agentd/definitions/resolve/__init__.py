"""From the keys of a step, its file and its workflow to an actor's settings and capabilities."""
