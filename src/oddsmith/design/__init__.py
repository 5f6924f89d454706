"""What is learned from the data once; a batch to a numeric block; equal rows to counts."""
