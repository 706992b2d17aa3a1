"""Workflows: the steps that each kind of run has, and how its result is made from them.

Nothing here does I/O, apart from logging. The engine stores and schedules what a workflow returns.
"""
