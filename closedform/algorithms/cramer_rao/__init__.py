"""The Cramér–Rao bounds."""
