"""A council that reviews the files of a commit. Code, not a model, gives the verdict."""
