"""Response models, estimators and selection criteria, in any number of dimensions."""
