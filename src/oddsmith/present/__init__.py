"""Tables, plots and reports for people. No statistics."""
