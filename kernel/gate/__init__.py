"""The kernel's side of a session's gate: its process, its link, and all that it may ask."""
