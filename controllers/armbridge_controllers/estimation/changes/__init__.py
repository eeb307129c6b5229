"""What changed in an arm from run to run: a fingerprint of each run, and tests on the series of them."""
