"""Survival curves as NumPy functions, and the ways of combining them.

Times have axes (time, row, draw), and the last two may have length one.
"""
