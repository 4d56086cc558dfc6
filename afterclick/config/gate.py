from pydantic import Field

from afterclick.config.base import Section


class GateConfig(Section):
    enabled: bool = True
    """False skips the quality checks. The bundle must still load and answer."""
    min_auc: float = Field(default=0.55, ge=0, le=1)
    """The lowest test AUC that may go live."""
    margin: float = Field(default=0.01, ge=0, le=1)
    """The AUC that may be lost. A new recipe must show that it loses less; a retrain is refused for more."""
    sampled_margin: float = Field(default=0.05, ge=0, le=1)
    """The AUC against sampled negatives that a model may lose if its lists are better than the champion's."""
    lists: bool = True
    """False lets the figures of lists inform but never refuse, for a shop that sends its own candidates."""
    list_margin: float = Field(default=0.05, ge=0, le=1)
    """Lists are clearly worse when hit or MRR is lower by more than chance, and by more than this share."""
    calibration_error: float = Field(default=0.25, ge=0)
    """The most by which predicted clicks may miss observed clicks beyond chance, as a share of them."""
    slice_margin: float = Field(default=0.02, ge=0, le=1)
    """A large slice regresses when its AUC falls by more than this, and by more than chance."""
    slice_share: float = Field(default=0.05, ge=0, le=1)
    """A slice is large when it holds this share of the test impressions."""
    min_data: float = Field(default=0.5, ge=0, le=1)
    """A run that could go live stops with fewer requests or items than this share of the live run's."""
