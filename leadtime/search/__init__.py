"""The generation loop over any space and objective, with its history, sharding, pruning and warm starts."""
