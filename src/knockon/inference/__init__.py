"""From scores to estimates, their variance and their status."""
