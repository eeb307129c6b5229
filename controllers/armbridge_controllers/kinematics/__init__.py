"""Where the tool is, and which pose puts it there."""
