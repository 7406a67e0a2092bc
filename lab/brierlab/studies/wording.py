"""What several studies have to say in the same words."""


def unpriced_notes(rollouts: int) -> list[str]:
    return ["Nets are before research costs wherever those are unknown."] if rollouts else []


def how_often(p_value: float) -> str:
    return f"{p_value:.1%}" if p_value >= 1e-3 else "under 0.1%"
