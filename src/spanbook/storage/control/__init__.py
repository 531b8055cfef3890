"""The control database: data sets, jobs and whatever else changes by transactions."""
