"""The web page of `agentd ui`. Python folds the runs, and `static/` only draws what it is sent."""
