"""Frames, files and Spark as batches of named columns."""
