"""The steps of smoothed aggregation that are not sparse products."""
