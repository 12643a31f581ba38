"""A lab's files: their units, tables and spectra, and a virtual lab that fills them in."""
