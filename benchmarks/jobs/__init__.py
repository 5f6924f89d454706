"""Each module has `results()`, which times its jobs and yields a `Result` for each."""
