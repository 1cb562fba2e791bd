"""Learning from a noisy image alone: recorrupted-to-recorrupted (Pang et al. 2021).

With `e` a new draw of the image's noise, the noise in `y + a e` is uncorrelated with that in
`y - e / a`. Mapping one to the other then has the gradient of mapping it to the clean image.
"""

import torch
from torch import Tensor

_AMOUNT = 0.4


def recorrupt(noisy: Tensor, std: Tensor, draw: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Inputs, noise maps and targets, twice as many as the images.

    Each draw is used with both signs, which cancels most of the targets' large variance.
    """
    noisy, std, draw = torch.cat([noisy, noisy]), torch.cat([std, std]), torch.cat([draw, -draw])
    return noisy + _AMOUNT * draw, std * (1 + _AMOUNT**2) ** 0.5, noisy - draw / _AMOUNT
