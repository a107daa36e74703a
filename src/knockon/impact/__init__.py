"""The impact of an intervention on a time series."""
