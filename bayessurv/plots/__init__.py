"""Labelled arrays in, matplotlib axes out."""
