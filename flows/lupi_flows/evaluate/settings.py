"""What an evaluation can be asked to do."""

from pydantic import Field

from lupi_flows.intake.settings import TargetSettings


class EvaluateSettings(TargetSettings, title="Evaluating"):
    """How a saved model is scored. Whatever is left out is taken from its recipe."""

    recalibrate: bool = Field(
        default=False, description="Also write a model whose probabilities suit this table."
    )
