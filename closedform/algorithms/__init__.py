"""One module or package for each algorithm. Each `algorithm` module imports its implementation lazily."""
