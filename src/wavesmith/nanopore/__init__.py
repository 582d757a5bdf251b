"""Nanopore reads: their files, their scaling, and the loops that decode and align them. Nothing here imports torch."""
