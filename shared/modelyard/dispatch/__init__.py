"""Dispatchers, which carry steps to executors: by Celery in a cluster, or within one process."""
