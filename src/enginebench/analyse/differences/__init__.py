"""What differs between the two sides of a comparison, as far as their stored files show."""
