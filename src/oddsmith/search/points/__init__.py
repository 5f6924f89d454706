"""What scorecards and risk scores share: both add up a value that is looked up for each column."""
