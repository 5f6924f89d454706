"""What every other package shares: errors, batches, streams, threads and result tables."""
