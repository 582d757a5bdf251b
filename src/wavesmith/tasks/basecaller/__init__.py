"""Nanopore basecalling: bases from current."""
