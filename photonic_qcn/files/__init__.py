"""Reading and writing: atomic writes, versioned JSON and the one table reader."""
