"""Dynamixel Protocol 2.0, and the control table of the X series."""
