"""The prover for equality of two expressions over parameters and integer symbols."""
