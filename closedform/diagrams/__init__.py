"""State diagrams of machines and mixed-state presentations."""
