"""Plans for latent MDPs, with bounds that a small checker proves.

The public names are those of __init__.pyi. Each loads on first use, so that the command line
starts quickly and checking never loads a solver.
"""

import lazy_loader

__version__ = "0.4.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
