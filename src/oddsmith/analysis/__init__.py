"""Tables, tests, effects, diagnostics, performance and validation of a fitted model."""
