"""Layer problems: a chain of dense layers, solved by the δ method. See `kind`."""
