"""The settings of `train`."""

from pydantic import Field

from goexplore.agents.settings import AgentSettings


class TrainSettings(AgentSettings):
    games: int = Field(32, ge=1, le=4096, description="Games played at once.")
    steps: int = Field(32, ge=1, le=4096, description="Steps of each game between updates.")
    worker_timeout: float = Field(120, gt=0, description="Seconds of silence after which a worker is replaced.")
