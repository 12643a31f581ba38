"""Turn a trained quantum-transport classifier into a photonic chip.

States and tables have one row per sample. Lengths are in µm unless a name says otherwise.
The public names are listed in `__init__.pyi`, and each is imported when it is first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
