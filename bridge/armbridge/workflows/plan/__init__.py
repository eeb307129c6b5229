"""Planning for users: the `Planner`, and the `plan` job with its tables, pictures and report."""
