"""`oddsmith app`: the library in a browser, served to this computer alone."""
