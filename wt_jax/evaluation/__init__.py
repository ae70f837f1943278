"""Measures of predictors, simulators and policies."""
