"""One module for each subcommand. Each imports its work only when called, so that `--help` is quick."""
