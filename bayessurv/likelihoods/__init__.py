"""How the data bear on the parameters."""
