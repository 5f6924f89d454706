"""Tables as Matplotlib figures. Each plot is a function of a `Canvas` and what it shows."""
