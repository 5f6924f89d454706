"""One module for each command, holding a function named `command`."""
