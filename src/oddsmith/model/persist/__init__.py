"""The model file: its schema, and saving and loading it."""
