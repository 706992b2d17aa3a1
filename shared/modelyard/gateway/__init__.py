"""The one chain loop, and what it consults: breakers, limits, prices and who serves what."""
