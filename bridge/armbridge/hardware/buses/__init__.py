"""Serial and CAN links: they carry bytes or frames, and know nothing of servos."""
