"""The CTC-CRF of a basecaller: its lattice, and the sums over it that the loss and the decoders need."""
