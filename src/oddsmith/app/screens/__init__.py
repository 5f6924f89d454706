"""One module for each screen: its `view` for the template, and the actions of its controls."""
