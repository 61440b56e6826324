"""What builds models and fits again."""
