"""Plain data and arrays, to and from one netCDF file. Nothing here knows of models."""
