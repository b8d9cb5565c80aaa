"""Worker pickles, as Zeno++ reads them."""
