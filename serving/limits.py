"""How much the API takes at once. docs/limits.md lists these for users."""

BODY_BYTES = 4 * 2**20
CANDIDATES = 10_000  # also the most `exclude` entries and `bids`
EVENTS = 10_000
ITEMS = 10_000
ITEM_FIELDS = 200  # different ones in a batch
ID_LENGTH = 256
REQUEST_ID_LENGTH = 4096  # ours hold the trigger, the scenario and the name of a study
SCENARIO_LENGTH = 64
CONTEXT_KEYS = 64
CONTEXT_LENGTH = 100_000  # characters in all its values, as they are logged
AMOUNT = 1e12

# Calls that one replica has accepted and not yet answered. Past these it answers 503 at once.
OPEN_RANK_REQUESTS = 64
OPEN_EVENT_BATCHES = 32
OPEN_ITEM_BATCHES = 16
