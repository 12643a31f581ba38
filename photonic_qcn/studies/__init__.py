"""The experiments of the two papers, each as a table and a figure."""
