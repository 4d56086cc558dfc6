"""What an evaluation finds and what the gate decides, as JSON that passes between pipeline steps."""

from pydantic import BaseModel, ConfigDict

from afterclick.objective.config import Objective

CHAMPION = "champion"  # its key among the baselines of lists


class _Result(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Estimate(_Result):
    """A figure with its one-sided bounds, from resampling users: 95% for AUC, and 99% for lists."""

    value: float
    low: float
    high: float


class Metrics(_Result):
    """A figure is None where it is undefined, as AUC is without both clicked and unclicked impressions."""

    impressions: int
    clicks: int
    auc: float | None
    user_auc: float | None
    request_auc: float | None
    log_loss: float | None
    predicted_ctr: float | None
    observed_ctr: float | None


class CalibrationBin(_Result):
    impressions: int
    predicted: float
    observed: float


class Slice(_Result):
    name: str
    impressions: int
    share: float
    auc: float | None
    difference: Estimate | None  # challenger less champion


class Champion(_Result):
    """The champion on the test requests that are later than all it learnt from."""

    version: str
    impressions: int
    auc: float | None
    challenger_auc: float | None  # on those same requests
    difference: Estimate | None  # challenger less champion
    roc: list[tuple[float, float]]
    earlier_auc: float | None = None  # on its own test window, when it passed the gate
    calibration_error: float | None = None


class Refit(_Result):
    """The deployed weights on a sample of the test requests. They have seen these, so it is only a check."""

    auc: float | None
    judged_auc: float | None
    calibration_error: float | None


class Drift(_Result):
    feature: str
    psi: float  # population stability index of the test data against the champion's validation data


class ListFigures(_Result):
    """Of retrieved lists of 20, each asked for just before a test click or order."""

    cases: int
    hit: float
    mrr: float
    coverage: int  # distinct items in all the lists
    variety: float | None  # the share of a new visitor's list that changes with the trigger


class ListBaseline(ListFigures):
    """The differences are the model's figure less this one, on this one's cases."""

    hit_difference: Estimate
    mrr_difference: Estimate


class Lists(ListFigures):
    inconclusive: str | None  # why these figures cannot refuse a model
    baselines: dict[str, ListBaseline]  # bestsellers, co_counts and any champion


class Sales(_Result):
    """How the model's order serves its objective. Under `gmv`, each purchase counts at its item's worth."""

    purchases: int  # among the test impressions
    predicted_purchases: float
    auc: Estimate | None  # the chance that a bought impression is ordered above one that was not
    over_clicks: Estimate | None  # that AUC, less the one of its own click scores
    over_champion: Estimate | None  # and less that of the champion's order
    lists: Lists | None  # on the clicks and orders that were bought


class ExampleList(_Result):
    """The top of a new visitor's list. Items go by their titles, or else their ids."""

    trigger: str
    items: list[str]


class SourceShare(_Result):
    name: str
    recall: float  # the share of targets among its candidates
    unique: float | None  # the share that no other source has
    shown: float  # the share of listed items among its candidates


class Evaluation(_Result):
    format: int = 1
    label: str
    test: Metrics
    auc: Estimate | None
    purchase_auc: float | None  # for models that predict purchases
    sampled: bool  # the negatives are sampled, so calibration means nothing
    roc: list[tuple[float, float]]  # false and true positive rates
    calibration: list[CalibrationBin]
    calibration_error: float | None
    slices: list[Slice]
    lists: Lists | None = None  # None without a case, or if the bundle does not answer
    objective: Objective = "clicks"
    sales: Sales | None = None  # unless the objective is clicks
    example_lists: list[ExampleList] = []
    sources: list[SourceShare] = []
    champion: Champion | None
    no_champion: str | None  # why there is no comparison
    drift: list[Drift]  # largest first; empty without a champion
    bundle_fault: str | None  # what went wrong when the saved bundle was asked to rank
    refit: Refit | None = None
    predictions: str  # a Parquet file of request_id, item_id and score


class GateCheck(_Result):
    name: str
    passed: bool | None  # None: it did not apply
    detail: str


class Decision(_Result):
    format: int = 1
    passed: bool
    reasons: list[str]  # why it was refused, or else one sentence on why it passed
    checks: list[GateCheck]

    @property
    def reason(self) -> str:
        return " ".join(self.reasons)
