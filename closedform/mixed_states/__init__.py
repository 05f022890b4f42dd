"""Mixed states, estimation states, minimal machines, time reversal, and Markov and cryptic orders."""
