"""The results of `derive` and `evaluate`: `Formula` and `Value`, and their construction and formatting."""
