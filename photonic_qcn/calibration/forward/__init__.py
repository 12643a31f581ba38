"""Forward models: from a device's parameters to the readings that they predict."""
