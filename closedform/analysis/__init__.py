"""Public functions other than quantities: spectra, mixed states, transformations and simplex maps."""
