"""Importing this loads the compiled cost model, so that processes forked afterwards need not."""

from search_spaces import Problem, Target, get_kernel, get_soc
from tuner.answers.prediction import predicted_answer
from tuner.cost_model import CostModel

predicted_answer(CostModel(), Target(get_soc("910b3"), get_kernel("catlass.basic"), Problem(100, 32, 32)))
