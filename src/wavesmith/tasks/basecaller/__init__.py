"""Nanopore basecalling, with a package for each subject. Each imports only from those named before it.

sequences, reads, chunks, crf, networks, decoders and simulation are the parts. calling, labelling, interchange and
training are the commands that are built from them. The modules beside them join these to the rest of Wavesmith.
"""
