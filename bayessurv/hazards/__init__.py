"""Hazards as PyTensor expressions. They know nothing of censoring or sampling."""
