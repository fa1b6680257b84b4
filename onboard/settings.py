"""The base of every section of the configuration."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Refuses unknown keys and non-finite numbers, so that a slip never passes for a default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
