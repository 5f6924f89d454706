"""A Spark DataFrame as a source: its batches are made and used on the executors."""
