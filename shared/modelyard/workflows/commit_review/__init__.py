"""Commit review: a council reviews a commit's files, and code computes the verdict."""
