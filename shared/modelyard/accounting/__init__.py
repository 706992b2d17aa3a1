"""Prices, usage and budgets: what each attempt costs, and whether it may be made."""
