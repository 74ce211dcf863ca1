"""How commands and `fetch` reach the hosts that their actor may, and no others."""
