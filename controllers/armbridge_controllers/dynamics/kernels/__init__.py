"""Compiled dynamics. Only `armbridge_controllers.dynamics` calls these, and imports them when first used."""
