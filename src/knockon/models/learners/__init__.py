"""The kinds of nuisance model, behind one interface."""
