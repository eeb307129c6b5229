"""`teleop`: a leader that is moved by hand moves a follower, through the guard."""
