"""Finding the curves and products that a regression lacks."""
