"""Arm files: what users write, and the resolved arm that the rest of the product reads."""
