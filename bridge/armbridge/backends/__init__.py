"""What the loop drives: a simulation, an emulated bus or a real one."""
