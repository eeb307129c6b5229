"""LeRobot datasets: their files, the names of their columns, and the units that they do not state."""
