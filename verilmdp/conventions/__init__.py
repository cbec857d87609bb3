"""The formulas on which a search and the checker have to agree. They are trusted, as it is.

A certificate refers to things that it does not list, such as the beliefs of an exact proof or the
weights on a grid, and it must leave the room for rounding that the checker takes. Both sides get
these from here. docs/certificates.md lists them with all else that is trusted.
"""
