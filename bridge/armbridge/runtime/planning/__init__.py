"""Planning for a particular arm: the cached grid and the planning process."""
