"""The registry of workers, and the choice of a worker or a host for a piece of work."""
