"""The `plan` job: its result, pictures and report."""
