"""The page that `--web` serves. Only its own process imports viser."""
