"""Each thing that a user can do: one typed function, listed once in `registry`.

Nothing here imports a database or HTTP library, so listing the operations is quick.
"""
