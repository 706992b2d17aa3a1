"""Files and git repositories on the machine that a process runs on."""
