"""A basecaller as a model folder of Dorado's or Bonito's."""
