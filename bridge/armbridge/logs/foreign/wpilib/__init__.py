"""The logs of competition robots: WPILOG files, and the tables that AdvantageScope makes of them."""
