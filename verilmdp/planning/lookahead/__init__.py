"""An upper bound that needs no interpolation, and so suits many contexts."""
