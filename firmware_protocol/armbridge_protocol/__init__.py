"""Bytes to messages and back for every servo family. Opens nothing and reads no clock."""
