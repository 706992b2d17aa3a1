"""Each thing that a user can do: one typed function, listed once in `registry`.

Importing this package loads no database or HTTP library, so listing the operations is quick.
"""
