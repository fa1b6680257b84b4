"""How the camera sits on the aircraft, and how late its pictures are."""

from typing import Any

from pydantic import Field, model_validator

from onboard.settings import Section

MIN_DELAY_S = -0.1  # A camera that stamps its own frames may do so a little early.
MAX_DELAY_S = 0.6  # Later than this, a picture is too old to fly by.


class MountSettings(Section):
    """The angles turn the airframe's axes, or a gimbal's reported ones, into the camera's."""

    gimbal: bool = False
    roll_deg: float = Field(0.0, ge=-180, le=180)
    pitch_deg: float = Field(-32.0, ge=-90, le=90)  # Negative down. 0 by default on a gimbal.
    yaw_deg: float = Field(0.0, ge=-180, le=180)
    offset_m: tuple[float, float, float] = (0.0, 0.0, 0.0)  # Forward, right, down.
    delay_s: float = Field(
        0.06, ge=MIN_DELAY_S, le=MAX_DELAY_S
    )  # Stamp less the middle row's exposure.
    rolling_shutter_s: float = Field(0.0, ge=0, le=0.1)  # From the top row to the bottom one.
    self_calibrate: bool = True

    @model_validator(mode="before")
    @classmethod
    def _gimbal_looks_where_it_says(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("gimbal") is True:
            return {"pitch_deg": 0.0, **values}
        return values
