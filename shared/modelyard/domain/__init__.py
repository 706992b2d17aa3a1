"""The data types that the other packages share. Nothing here does I/O."""
