"""Planning for a particular arm: the cached grid, the planning process, and the report."""
