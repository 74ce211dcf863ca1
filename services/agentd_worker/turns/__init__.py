"""One turn of each kind of actor."""
