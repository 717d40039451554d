"""`oddout fuzz` beside the tests: generated programs take the place of the suite."""
