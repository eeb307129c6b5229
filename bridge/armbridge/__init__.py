"""A bench tool for robot arms."""
