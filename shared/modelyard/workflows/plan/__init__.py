"""Plans: splitting requirements into tasks, routing the tasks, and running them."""
