"""The Feetech serial protocol, and the memory table of the STS series."""
