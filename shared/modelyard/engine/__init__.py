"""The durable engine: runs and their steps in SQL, with leases, scheduling and repair."""
