"""What all lag models share."""
