"""Hard instances from the two papers, and seeded random models. All numbers are exact."""
