"""How a front-end reaches the operations: in its own process, or on a team server."""
