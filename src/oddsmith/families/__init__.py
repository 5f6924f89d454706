"""Each kind of outcome: its parameters, its likelihood and its predictions."""
