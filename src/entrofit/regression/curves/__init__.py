"""The balance of the means for a nonlinear model, by a sequence of linear problems."""
