"""`derive` and `evaluate`, and the dispatcher that selects an algorithm for each request."""
