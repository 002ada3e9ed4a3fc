"""Where traffic comes from: the user's files, the catalogue of datasets, or a synthetic model."""
