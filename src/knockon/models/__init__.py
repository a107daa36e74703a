"""The nuisance models: learners, folds and cross-fitting, and known designs."""
