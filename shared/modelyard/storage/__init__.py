"""SQL and Redis. SQL holds all durable state; Redis, only what can be lost or rebuilt."""
