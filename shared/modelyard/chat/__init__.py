"""OpenAI's chat protocol as a way in: the same chains, breakers and budgets, and no run."""
