"""Raw reads: their files, chemistry and scaling."""
