"""The chain loop, with its retries, fallback, circuit breakers and provider limits."""
