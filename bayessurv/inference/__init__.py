"""From a log density to draws, or to a maximum."""
