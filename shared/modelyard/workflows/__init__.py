"""What each kind of run is made of, and what it concludes. Nothing here does I/O."""
