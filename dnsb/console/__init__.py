"""What commands share, shipped or not: their common arguments, and printing."""
