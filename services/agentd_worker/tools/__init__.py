"""The tools of an agent, and how one call is carried out."""
