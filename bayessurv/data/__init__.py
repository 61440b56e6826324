"""A formula and a DataFrame in; checked arrays out."""
