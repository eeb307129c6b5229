"""What CAN motors with an MIT mode share: each takes a setpoint for its own PD loop, and answers it."""
