"""What every test shares."""

import os

# A test must never reach the stores of whoever runs it, nor anything beyond this machine.
for name in [name for name in os.environ if name.startswith("AFTERCLICK_") or name == "RAY_ADDRESS"]:
    if not name.startswith("AFTERCLICK_TEST_"):
        del os.environ[name]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "GX_ANALYTICS_ENABLED": "False"}

from hypothesis import settings  # noqa: E402

settings.register_profile("afterclick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("afterclick")
