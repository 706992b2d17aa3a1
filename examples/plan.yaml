# A task needs only an id and a description. It is routed by its text unless it names a model.
title: Rate limiter
context: A Python 3.15 web API that runs as several replicas and already uses Redis.
tasks:
  - id: compare
    description: Compare token buckets with sliding windows for per-user rate limits, and recommend one.
  - id: limiter
    description: Implement the recommended rate limiter as ASGI middleware backed by Redis.
    dependencies: [compare]
  - id: tests
    description: Write pytest tests for the middleware, covering bursts, refills and a Redis outage.
    dependencies: [limiter]
  - id: review
    description: Audit the middleware for security vulnerabilities that would let a client evade its limit.
    dependencies: [limiter]
  - id: guide
    description: Write a page of documentation that tells API clients how the limits work.
    dependencies: [compare]
