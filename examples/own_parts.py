"""An encoder and a task of your own: estimating a number, such as a speaker's age, from a recording.

From a shell:  wavesmith --plugin own_parts.py train number ages.csv --out run --set encoder.kind=custom ...
From Python:   python own_parts.py ages.csv run
"""

import sys

from torch import nn

import wavesmith


class Recurrent(nn.Module):
    """(batch, frames, inputs) to (batch, frames, size). Wavesmith adds the front end, padding and pooling."""

    def __init__(self, inputs, size, layers=1):
        super().__init__()
        self.norm = nn.BatchNorm1d(inputs)
        self.gru = nn.GRU(inputs, size, layers, batch_first=True)

    def forward(self, features):
        return self.gru(self.norm(features.transpose(1, 2)).transpose(1, 2))[0]


wavesmith.register_encoder("recurrent", Recurrent)
wavesmith.register_task("number", outputs=1, target=lambda label: [float(label)], loss=nn.functional.l1_loss)

if __name__ == "__main__":
    data, run = sys.argv[1:]
    settings = {"encoder.kind": "custom", "encoder.name": "recurrent", "encoder.size": 32, "batch.size": 16}
    figures = wavesmith.train("number", data, out=run, steps=100, settings=settings)
    print(f"Mean error on held-out speakers: {figures['loss']:.3f}")
