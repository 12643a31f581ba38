"""The internal names that the commands and the workflow use, each imported on first use.

Importing the whole package takes seconds, and a command needs a small part of it. So a command
says `pq.design` for a public name and `lazy.open_table` for any other, and pays only for what it
reaches. To add a name, add its import to lazy.pyi, which the type checker also reads.
"""

import lazy_loader

__getattr__, _, _ = lazy_loader.attach_stub("photonic_qcn", __file__)
np = lazy_loader.load("numpy")
scipy = lazy_loader.load("scipy")
