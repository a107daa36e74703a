"""From a table to a checked sample: columns, ids, dates, covariates, panels and networks."""
