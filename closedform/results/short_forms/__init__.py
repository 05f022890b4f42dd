"""The search for a shorter printed form of a formula. `Formula.expr` is not affected."""
