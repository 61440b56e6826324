"""Everything that is asked of draws, whichever model they came from."""
