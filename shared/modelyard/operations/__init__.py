"""Operations: each thing that a user can do, as one typed function listed in `registry`.

Importing this package loads no database or HTTP library, so listing the operations is quick.
"""
