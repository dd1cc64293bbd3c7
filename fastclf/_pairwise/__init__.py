"""Functions of two rows by name, for k-NN, SVMs and `metrics.pairwise` alike."""
