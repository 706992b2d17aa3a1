"""SQL holds the record. Redis holds only what can be lost or rebuilt."""
