"""The one control loop, with its guard, its stop policies and its record."""
