"""Nanopore basecalling, with a package for each subject. Each imports only from those before it.

sequences, reads, chunks, crf, networks, decoders and simulation are the parts. calling, labelling, training and
interchange are the commands that are built from them. The modules beside them are those that every task has.
"""
