"""Solutions, explanations, pictures and comparisons, and the documents that hold them."""
