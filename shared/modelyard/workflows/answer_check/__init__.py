"""See a task through: heed the model's status, have its answer checked, retry and escalate."""
