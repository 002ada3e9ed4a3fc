"""What the subspace detectors need only for speed. The detectors can be understood without it.

- `spectra` fits PCA for many targets at once, with `secular` or `covariance_kernels` as its eigensolver.
- `scorer` gives the scores under any added traffic from one projection of the week, with `score_kernels`.
- `antidote_kernels` holds the inner loops of ANTIDOTE's search for directions.
"""
