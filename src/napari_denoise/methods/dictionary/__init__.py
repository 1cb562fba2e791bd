"""Dictionary learning in the gradient domain or the image domain."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from napari_denoise.contract import ChannelSample, Denoiser, Kernel
from napari_denoise.methods.gaussian import Stabilised
from napari_denoise.work import Work

if TYPE_CHECKING:
    from napari_denoise.methods.dictionary.learner import Learner


class DictionaryMethod(Denoiser):
    """Minimises `sum_i |P_i - G_i u|^2 + v1 |u - f|^2`, with P_i the coded patches of `G_i u`."""

    domain: Literal["gradient", "image"] = Field(
        "gradient", description="Learn from the horizontal and vertical differences, or the image."
    )
    patch: int = Field(7, ge=3, le=16, description="Side of a patch. The paper has 6.")
    atoms: int = Field(128, ge=4, le=1024, description="Size of the dictionary. The paper has 36.")
    training_patches: int = Field(
        12_000, ge=100, le=200_000, description="How many to learn from. The paper has 7200."
    )
    sweeps: int = Field(
        30, ge=1, le=1000, description="Passes of each dictionary update. The paper has 10."
    )
    iterations: int = Field(
        1, ge=1, le=50, description="Dictionary updates, each on the last result. The paper has 10."
    )
    bregman_steps: int = Field(
        8, ge=1, le=100, description="Image updates after each dictionary update. The paper has 1."
    )
    penalty: float = Field(0.5, gt=0, le=1000, description="Split Bregman's v2. The paper has 3.")
    fidelity: float = Field(
        0.013,
        gt=0,
        le=1000,
        description="Weight of the noisy image. v1 is this times its contrast over its noise, "
        "and times 4 for gradients.",
    )
    whiten: bool = Field(
        True, description="Allow for the colour that differencing gives noise. The paper doesn't."
    )
    multiscale: bool = Field(
        True,
        description="Take coarse detail from a second dictionary, at half size. The paper doesn't.",
    )
    show_atoms: bool = Field(True, description="Give the atoms as a mosaic, most used first.")

    @abstractmethod
    def learner(self) -> "type[Learner]":
        """What learns the dictionary and codes the patches."""

    @property
    def fitting_pixels(self) -> int:
        return self.training_patches * self.sweeps // 4

    def fit(self, sample: ChannelSample) -> Work[Kernel]:
        from napari_denoise.methods.dictionary.model import fit_dictionaries

        return fit_dictionaries(self, Stabilised(sample.at_strength()))


class BPFA(DictionaryMethod):
    """Learn a dictionary, its sparsity and the noise level together, by Gibbs sampling.

    Beta process factor analysis (Zhou et al. 2009), in the gradient domain after Zhu et al.
    """

    name = "bpfa"
    title = "BPFA"
    citation = "Zhou et al. 2009; Zhu et al."

    def learner(self) -> "type[Learner]":
        from napari_denoise.methods.dictionary.bpfa import BetaProcess

        return BetaProcess


class KSVD(DictionaryMethod):
    """Learn a dictionary by K-SVD (Aharon, Elad and Bruckstein 2006), with batch OMP.

    In the gradient domain this is GradDLRec, and in the image domain DLMRI.
    """

    name = "ksvd"
    title = "K-SVD"
    citation = "Aharon, Elad and Bruckstein 2006"

    sparsity: int = Field(16, ge=1, le=64, description="The most atoms a patch. The paper has 5.")
    tolerance: float = Field(
        1.12,
        ge=0,
        le=10,
        description="Stop adding atoms at this error, in noise stds. The paper has 0.",
    )

    def learner(self) -> "type[Learner]":
        from napari_denoise.methods.dictionary.ksvd import KSingularValues

        return KSingularValues
