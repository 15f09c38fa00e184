"""PAC-Bayes certificates for torch classifiers, trained by the conditional Gaussian method."""
