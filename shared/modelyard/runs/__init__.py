"""The one durable engine. It knows no particular workflow.

Every change of state is one SQL transaction, written as a plain function of a `Change`. Locks are
taken in one order: user, run, spend, steps and phases. Messages are sent only after the commit.
"""
