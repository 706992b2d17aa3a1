"""The Celery worker and its tasks, and Flower to watch them."""
