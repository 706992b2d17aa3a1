"""The task classifier: a small linear model that gives a prompt's type and complexity."""
