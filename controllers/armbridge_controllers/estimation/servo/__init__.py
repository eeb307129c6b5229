"""Position servos that log no torque: predicting, fitting and diagnosing them from goals and positions."""
