"""Tables and ROS recordings, brought into joint space through a mapping."""
