"""Measurements beside a peer, and campaigns that are too long for the tests."""
