"""The attractor of the mixed states: Lyapunov exponents, dimensions and overlap."""
