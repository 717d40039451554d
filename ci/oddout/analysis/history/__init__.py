"""History across runs, kept in one file: what each test did, and a copy of each issue's marker."""
