"""Instances with known answers: reading them, deriving them again, and testing against them."""
