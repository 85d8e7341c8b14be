"""A module for each command, with a `register(app)`. Heavy imports wait until the command runs."""
