"""The `auto` model: members that learn from open orders too, combined by their out-of-fold quantile loss."""
