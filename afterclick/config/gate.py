from pydantic import Field

from afterclick.config.base import Section


class GateConfig(Section):
    enabled: bool = True
    """False skips the quality checks. The bundle must still load and answer."""
    min_auc: float = Field(default=0.55, ge=0, le=1)
    """The lowest test AUC that may go live."""
    margin: float = Field(default=0.01, ge=0, le=1)
    """The lower bound of the AUC difference from the champion must be above minus this."""
    calibration_error: float = Field(default=0.25, ge=0)
    """The most by which predicted clicks may miss observed clicks beyond chance, as a share of them."""
    slice_margin: float = Field(default=0.02, ge=0, le=1)
    """A large slice regresses when its AUC falls by more than this, and by more than chance."""
    slice_share: float = Field(default=0.05, ge=0, le=1)
    """A slice is large when it holds this share of the test impressions."""
