"""From a bag of servos to a calibrated arm. Nothing here powers a motor."""
