"""The two papers' constructions and claims, and the round trip through a SAT solver."""
