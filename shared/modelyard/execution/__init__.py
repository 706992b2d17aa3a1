"""The side of a process that runs steps: its executor, its providers and its machine."""
