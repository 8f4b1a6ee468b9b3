"""Asks live workers where the time of their steps goes."""

from trainmark.launch.session import Session
from trainmark.schema.breakdown import Breakdown
from trainmark.worker import protocol


def break_down(session: Session, steps: int) -> list[Breakdown]:
    """One for each trainer. It makes about that many steps in all, and never fewer than 7."""
    session.phase = "profiling"
    return session.ask_trainers(protocol.Explain(steps), Breakdown)
