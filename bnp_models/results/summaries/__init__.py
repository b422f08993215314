"""What the draws say of the fitted rows, in forms that their labels cannot affect."""
