"""What Dynamixel and Feetech share: servos with control tables, chained on one half-duplex wire."""
