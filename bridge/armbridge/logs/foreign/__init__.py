"""Tables, ROS recordings and LeRobot datasets, brought into joint space through a mapping."""
