"""Real servos: their buses, motor space, and the driver of each family."""
