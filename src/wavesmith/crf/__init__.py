"""The CTC-CRF of a basecaller: its lattice, loss, decoders and kernels."""
