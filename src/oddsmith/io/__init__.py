"""Reading data frames, files and Spark as streams of batches, and writing predictions."""
