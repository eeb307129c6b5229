"""Servo families. Each is a driver, an emulated device and a table of motors."""
