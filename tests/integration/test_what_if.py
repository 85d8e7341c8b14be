from db import Answer, answers
from search_spaces import Problem, get_soc, targets_for
from tuner.answers.what_if import chosen_tiling


def test_knobs_go_over_the_models_best_where_the_vendors_tiling_won(db):
    (target,) = targets_for(get_soc("910b3"), "cann.matmul", Problem(256, 256, 256))
    with db.write() as connection:
        answers.save(connection, [Answer(target, None, "measured", 5.0, 5.0)])
    _, best = chosen_tiling(db, [target], "")
    assert chosen_tiling(db, [target], f"baseK={best['baseK']}") == (target, best)
