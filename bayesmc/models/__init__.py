"""The model contract, and one family per file or folder."""

# A family registers its name when it is imported.
from bayesmc.models import backoff, jpd, mc, mtd, mtdg  # noqa: F401
from bayesmc.models.hidden import model as hidden_model  # noqa: F401
from bayesmc.models.mixture import model  # noqa: F401
