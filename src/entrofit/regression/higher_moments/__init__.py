"""Laws that match more than their means: power models and the ensemble balance."""
