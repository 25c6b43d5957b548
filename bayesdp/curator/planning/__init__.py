"""Choosing what to measure, from released information alone.

candidates    the tables that could answer some questions
cliques       the tables that a wide release has room for
draws         a question's draws, made linear
forecast      how wide each answer would be after some measurements, from one posterior's draws
allocation    the best shares of a budget, and the least budget for a width
planner       rounds of planning and measuring; plans has what it returns
"""

from bayesdp.curator.planning.planner import Planner
from bayesdp.curator.planning.plans import Outcome, Plan, follow

__all__ = ["Outcome", "Plan", "Planner", "follow"]
